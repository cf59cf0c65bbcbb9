//! An archive may hold anything. Listing and reading it blame only the input.

#![no_main]

use mrformats::archive::{self, Lister};
use mrformats::codec::{Codec, Plain, Source};
use mrformats::parallel::Workers;
use mrformats::storage::{LocalStore, Storage, Store, Subfolders};
use mrformats_fuzz::{Damage, blames_the_input, compress, drain};

const TAR: &[u8] = include_bytes!("../../samples/members.tar");
const ZIP: &[u8] = include_bytes!("../../samples/members.zip");

/// Makes the checksum of each header right again, so that its damaged fields are looked at.
fn resummed(mut tar: Vec<u8>) -> Vec<u8> {
    for header in
        tar.as_chunks_mut::<512>().0.iter_mut().filter(|block| block[257..].starts_with(b"ustar"))
    {
        header[148..156].fill(b' ');
        let sum: u32 = header.iter().map(|&byte| u32::from(byte)).sum();
        header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    tar
}

libfuzzer_sys::fuzz_target!(|input: (u8, Damage)| {
    let (kind, damage) = input;
    let tar = || resummed(damage.apply(TAR.into()));
    let (suffix, stored) = match kind % 3 {
        0 => (".zip", damage.apply(ZIP.into())),
        1 => (".tar", tar()),
        _ => (".tgz", compress(Codec::Gzip, &[tar()])),
    };
    let file = tempfile::NamedTempFile::with_suffix(suffix).unwrap();
    std::fs::write(&file, stored).unwrap();
    let listed = LocalStore.stat(file.path().as_os_str()).unwrap().unwrap();
    let (storage, workers) = (Storage::default(), Workers::new(Some(1)));
    let lister = Lister {
        storage,
        workers,
        subfolders: Subfolders::default(),
        skip_bad_files: true,
        only: None,
    };
    for found in lister.list(&[listed.path]).map_err(blames_the_input).unwrap_or_default() {
        let path = std::path::Path::new(&found.path);
        assert!(path.starts_with(file.path()) && path.iter().all(|step| step != ".."));
        let (member, workers) = (found.member.unwrap(), lister.workers.clone());
        match archive::open(&member, found.size, 0..found.size, &lister.storage, workers) {
            Ok(opened) => {
                let read = drain(&mut Plain::new(Source::File(opened), 0), 999);
                assert!(read.is_none_or(|(text, is_sound)| !is_sound || text.len() as u64 == found.size));
            }
            Err(error) => blames_the_input(error),
        }
    }
});
