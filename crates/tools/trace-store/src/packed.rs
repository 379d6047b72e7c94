//! The two ways in which a collector's file exporter uses zstd.

use std::io::{self, Cursor, Read};

const ZSTD: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

pub(crate) fn unpacked(mut file: impl Read + 'static) -> io::Result<Box<dyn Read>> {
    let mut front = Vec::new();
    file.by_ref().take(8).read_to_end(&mut front)?;
    let (is_stream, is_framed) = (front.starts_with(&ZSTD), front.get(4..) == Some(&ZSTD));
    let whole = Cursor::new(front).chain(file);
    Ok(match () {
        () if is_stream => Box::new(UpToCut(zstd::Decoder::new(whole)?)),
        () if is_framed => Box::new(UpToCut(zstd::Decoder::new(Frames(whole.take(0)))?)),
        () => Box::new(whole),
    })
}

/// Takes out the length that stands before each batch.
struct Frames<R>(io::Take<R>);

impl<R: Read> Read for Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut length = [0; 4];
        if self.0.limit() == 0 && self.0.get_mut().read_exact(&mut length).is_ok() {
            self.0.set_limit(u32::from_be_bytes(length).into());
        }
        self.0.read(buffer)
    }
}

/// A file that is still being written ends in the middle of a batch.
struct UpToCut<R>(R);

impl<R: Read> Read for UpToCut<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0
            .read(buffer)
            .or_else(|error| if error.kind() == io::ErrorKind::UnexpectedEof { Ok(0) } else { Err(error) })
    }
}
