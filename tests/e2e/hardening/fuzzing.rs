//! The fuzz targets on their seeds, among which is every input that once broke one.

#[path = "../../../fuzz/src/lib.rs"]
mod targets;

#[test]
fn every_seed_passes_its_target() {
    let targets = [
        ("conditions", targets::conditions as fn(&[u8])),
        ("events", targets::events),
        ("flags", targets::flags),
        ("flows", targets::flows),
        ("journal", targets::journal),
        ("messages", targets::messages),
        ("patterns", targets::patterns),
        ("replies", targets::replies),
        ("settings", targets::settings),
        ("sources", targets::sources),
        ("tokens", targets::tokens),
    ];
    for (name, target) in targets {
        let folder = format!("{}/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"));
        for seed in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            println!("{}", seed.display());
            target(&std::fs::read(seed).unwrap());
        }
    }
}
