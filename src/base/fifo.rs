//! FIFOs, by which one process tells another that it lives. The kernel keeps that fact, so no pid is stored.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Creates a FIFO and opens both of its ends, so that it never blocks or breaks, and never reads as ended.
pub fn create(path: &Path) -> io::Result<File> {
    let name = std::ffi::CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the name is a valid C string. rustix has this call on some systems only.
    if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error());
    }
    without_waiting().read(true).write(true).open(path)
}

/// Opens what may be a FIFO without waiting for a writer.
pub fn reader(path: &Path) -> io::Result<File> {
    without_waiting().read(true).open(path)
}

/// The writing end, if some process holds the other.
pub fn writer(path: &Path) -> Option<File> {
    without_waiting().write(true).open(path).ok()
}

fn without_waiting() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.custom_flags(libc::O_NONBLOCK);
    options
}
