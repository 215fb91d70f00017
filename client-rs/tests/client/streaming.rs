use std::time::Duration;

use deltawire_client::functions::{col, count, hour, sliding_window, window};
use deltawire_client::streaming::{OutputMode, StreamingQuery, Trigger};

use crate::fixture::{Fixture, sorted};

const MOMENT: Duration = Duration::from_millis(1);

async fn with_events() -> Fixture {
    let f = Fixture::new().await;
    f.run("CREATE TABLE events (id INT, time TIMESTAMP) USING DELTA").await;
    f
}

/// One commit of one file, from pairs of an id and an hour.
async fn add(f: &Fixture, rows: &str) {
    let time = "make_timestamp(2024, 5, 1, hour, 0, 0)";
    let rows = format!("SELECT /*+ COALESCE(1) */ id, {time} FROM VALUES {rows} t(id, hour)");
    f.run(&format!("INSERT INTO events {rows}")).await;
}

async fn rows_read(query: &StreamingQuery) -> Vec<(u64, u64)> {
    let reports = query.recent_progress().await.unwrap().into_iter();
    reports.filter(|it| it.input_rows > 0).map(|it| (it.batch_id, it.input_rows)).collect()
}

#[tokio::test]
async fn a_second_run_goes_on_from_the_checkpoint() {
    let f = with_events().await;
    let run = async |trigger| {
        let events = f.session.read_stream().option("maxFilesPerTrigger", 1).table("events");
        let writer = events.select(["id"]).write_stream().checkpoint(&f.path("checkpoint"));
        let query = writer.trigger(trigger).to_table("copy").await.unwrap();
        query.await_termination().await.unwrap();
        query
    };
    add(&f, "(1, 0), (2, 0)").await;
    add(&f, "(3, 0), (4, 0)").await;
    let first = run(Trigger::AvailableNow).await;
    assert_eq!(rows_read(&first).await, [(0, 2), (1, 2)]);
    add(&f, "(5, 0)").await;
    add(&f, "(6, 0)").await;
    let second = run(Trigger::Once).await;
    assert_eq!(rows_read(&second).await, [(2, 2)]);
    assert_eq!((first.id(), second.name()), (second.id(), None));
    assert_ne!(first.run_id(), second.run_id());
    assert_eq!(sorted(f.session.table("copy")).await, ["1", "2", "3", "4", "5", "6"]);
}

#[tokio::test]
async fn from_files_to_a_path_and_on_to_memory() {
    let f = Fixture::new().await;
    let (folder, table) = (f.path("in"), f.path("table"));
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(format!("{folder}/1.csv"), "1;a\n2;b\n3;b\n").unwrap();
    let files = f.session.read_stream().schema("id INT, kind STRING").option("sep", ";");
    let writer = files.csv(&folder).write_stream().checkpoint(&f.path("checkpoint"));
    let writer = writer.partition_by(["kind"]).trigger(Trigger::AvailableNow);
    writer.to_path(&table).await.unwrap().await_termination().await.unwrap();
    assert!(std::path::Path::new(&table).join("kind=b").is_dir());

    let rows = f.session.read_stream().starting_version(0).delta(&table);
    let writer = rows.group_by(["kind"]).agg([count("*")]).write_stream();
    let writer = writer.output_mode(OutputMode::Complete).trigger(Trigger::AvailableNow);
    writer.to_memory("kinds").await.unwrap().await_termination().await.unwrap();
    assert_eq!(sorted(f.session.table("kinds")).await, ["a 1", "b 2"]);
}

#[tokio::test]
async fn the_watermark_closes_windows() {
    let f = with_events().await;
    add(&f, "(1, 2), (2, 3), (3, 9)").await;
    let tumbling = (window("time", "2 hours"), vec!["2 2"]);
    let sliding = (sliding_window("time", "2 hours", "1 hour"), vec!["1 1", "2 2", "3 1"]);
    for (windows, expected) in [tumbling, sliding] {
        let events = f.session.read_stream().table("events").with_watermark("time", "1 hour");
        let counts = events.group_by([windows]).agg([count("*").alias("n")]);
        let writer = counts.select([hour("window.start"), col("n")]).write_stream();
        let query = writer.trigger(Trigger::AvailableNow).to_memory("closed").await.unwrap();
        query.await_termination().await.unwrap();
        assert_eq!(sorted(f.session.table("closed")).await, expected);
        let last = query.last_progress().await.unwrap().unwrap();
        assert_eq!(last.watermark.as_deref(), Some("2024-05-01T08:00:00.000Z"));
        assert_eq!(last.output_rows, Some(expected.len() as u64));
    }
}

#[tokio::test]
async fn a_key_comes_again_only_within_watermark_once_it_has_expired() {
    let f = with_events().await;
    let events = f.session.read_stream().table("events").with_watermark("time", "1 hour");
    let ever = events.clone().distinct_on(["id"]).write_stream().to_memory("ever");
    let lately = events.distinct_on_within_watermark(["id"]).write_stream().to_memory("lately");
    let queries = [ever.await.unwrap(), lately.await.unwrap()];
    for rows in ["(1, 1), (1, 1), (2, 9)", "(1, 10)"] {
        add(&f, rows).await;
        for query in &queries {
            query.process_all_available().await.unwrap();
        }
    }
    assert_eq!(sorted(f.session.table("ever").select(["id"])).await, ["1", "2"]);
    assert_eq!(sorted(f.session.table("lately").select(["id"])).await, ["1", "1", "2"]);
    f.session.clone().close().await.unwrap();
}

#[tokio::test]
async fn a_stream_is_listed_until_it_is_stopped() {
    let f = Fixture::new().await;
    let streams = f.session.streams();
    let writer = f.session.read_stream().rate(1).write_stream().name("ticks");
    let query = writer.trigger(Trigger::Every(Duration::from_secs(60))).to_console().await.unwrap();
    let active = streams.active().await.unwrap();
    assert_eq!(active.iter().map(StreamingQuery::name).collect::<Vec<_>>(), [Some("ticks")]);
    assert!(query.status().await.unwrap().is_active);
    assert!(!query.await_termination_for(Duration::ZERO).await.unwrap());
    assert!(!streams.await_any_termination_for(MOMENT).await.unwrap());

    streams.get(query.id()).await.unwrap().unwrap().stop().await.unwrap();
    assert!(query.await_termination_for(MOMENT).await.unwrap());
    assert!(!query.status().await.unwrap().is_active);
    assert_eq!(query.exception().await.unwrap(), None);
    assert!(streams.active().await.unwrap().is_empty());
    assert!(streams.get(query.id()).await.unwrap().is_none());
    streams.await_any_termination().await.unwrap();
    streams.reset_terminated().await.unwrap();
    assert!(!streams.await_any_termination_for(MOMENT).await.unwrap());
}

#[tokio::test]
async fn a_failed_stream_tells_why() {
    let f = with_events().await;
    add(&f, "(0, 0)").await;
    let rows = f.session.read_stream().table("events").filter("1 / id > 0");
    let query = rows.write_stream().to_memory("never").await.unwrap();
    let error = query.await_termination().await.unwrap_err();
    assert_eq!(error.condition(), Some("STREAM_FAILED"));
    let failure = query.exception().await.unwrap().unwrap();
    assert_eq!(failure.condition.as_deref(), Some("STREAM_FAILED"));
    assert!(failure.message.starts_with('['), "{failure}");
    assert!(failure.message.contains("DIVIDE_BY_ZERO"), "{failure}");
}
