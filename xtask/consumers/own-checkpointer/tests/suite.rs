use own_checkpointer::MapCheckpointer;
use superstep_checkpoint::suite;

#[test]
fn map_checkpointer_passes_the_suite() {
    suite::run(async || MapCheckpointer::default()).unwrap();
}
