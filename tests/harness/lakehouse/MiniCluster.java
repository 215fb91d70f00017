import java.io.File;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** Hadoop's mini cluster in the folder of the first argument. It listens on loopback by itself. */
public class MiniCluster {
  public static void main(String[] arguments) throws Exception {
    var settings = new HdfsConfiguration();
    // So that a file of a few megabytes has several blocks, and a listing several pages.
    settings.set("dfs.blocksize", "4m");
    settings.set("dfs.ls.limit", "20");
    var cluster = new MiniDFSCluster.Builder(settings, new File(arguments[0], "dfs")).build();
    cluster.waitActive();
    int web = cluster.getNameNode().getHttpAddress().getPort();
    System.out.println("listening on " + cluster.getNameNodePort() + " " + web);
    Thread.currentThread().join();
  }
}
