import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.TSetIpAddressProcessor;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** Hive's metastore in the folder of the first argument. Its own main() would listen on every address. */
public class Metastore {
  public static void main(String[] arguments) throws Exception {
    String folder = arguments[0];
    HiveConf settings = new HiveConf(HiveMetaStore.HMSHandler.class);
    settings.set("javax.jdo.option.ConnectionURL", "jdbc:derby:memory:metastore;create=true");
    settings.set("datanucleus.schema.autoCreateAll", "true");
    settings.set("datanucleus.connectionPoolingType", "DBCP");
    settings.set("hive.metastore.schema.verification", "false");
    settings.set("hive.metastore.warehouse.dir", "file:" + folder + "/warehouse");
    var handler = HiveMetaStore.newRetryingHMSHandler("tests", settings, false);
    var socket = new TServerSocket(new InetSocketAddress("127.0.0.1", 0));
    var server = new TThreadPoolServer.Args(socket).processor(new TSetIpAddressProcessor<>(handler));
    System.out.println("listening on " + socket.getServerSocket().getLocalPort());
    new TThreadPoolServer(server).serve();
  }
}
