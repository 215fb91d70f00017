//! Asks `SELECT 1` many times in one session, and prints the seconds that each answer took.
//!
//! SPARK_REMOTE=sc://localhost:15002 cargo run --release -p deltawire-client --example round_trips 1000

use std::error::Error;
use std::time::Instant;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use deltawire_client::Session;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let calls: usize = std::env::args().nth(1).map_or(Ok(1000), |count| count.parse())?;
    let session = Session::from_env().await?;
    let mut seconds = Vec::new();
    for _ in 0..calls {
        let start = Instant::now();
        let batches = session.sql("SELECT 1").await?.collect().await?;
        seconds.push(start.elapsed().as_secs_f64());
        let columns = batches.iter().flat_map(|batch| batch.columns());
        let values = columns.filter_map(|column| column.as_primitive_opt::<Int32Type>()).flatten();
        if !values.eq([Some(1)]) {
            return Err("the answer is not one row that holds 1".into());
        }
    }
    seconds.iter().for_each(|time| println!("{time:.6}"));
    Ok(session.close().await?)
}
