//! What differs between Linux and macOS.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// Namespaces, and so bubblewrap, exist only where this is false. Its tools are BSD's.
pub const IS_MAC: bool = cfg!(target_os = "macos");

/// What the system's programs load, besides the folders that every Unix has.
pub const SYSTEM_FOLDERS: &[&str] = if IS_MAC {
    // All of /System would include the volume that holds the user's files.
    &[
        "/Applications/Xcode.app",
        "/Library/Apple",
        "/Library/Developer",
        "/Library/Frameworks",
        "/Library/Java",
        "/Library/Preferences/com.apple.dt.Xcode.plist",
        "/System/Cryptexes",
        "/System/Library",
        "/System/Volumes/Preboot/Cryptexes",
        "/var/db/dyld",
        "/var/db/timezone",
        "/var/db/xcode_select_link",
        "/var/select",
    ]
} else {
    &[]
};

/// Makes this process the parent of its descendants' orphans. Returns false where none can be.
pub fn adopt_orphans() -> io::Result<bool> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    Ok(!IS_MAC)
}

/// Gives this process and its children a low priority. It must have a session of its own.
pub fn give_way() {
    // At the lowest, a second's work takes minutes on a machine that agents keep busy.
    let _stays_as_it_is = rustix::process::nice(10);
    // Linux may share the processor among sessions first, whatever their processes' priority.
    let _not_everywhere = (!IS_MAC).then(|| std::fs::write("/proc/self/autogroup", "10"));
}

/// Gives freed memory back to the system, which glibc does only for the top of its heap.
pub fn return_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no precondition.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Returns a path to this process's program that works after its file was deleted.
pub fn deleted_program() -> Option<PathBuf> {
    (!IS_MAC).then(|| format!("/proc/{}/exe", std::process::id()).into())
}

/// Gives `open` another path to a socket, whose own may be longer than an address can be.
pub fn at_short_path<T>(
    socket: &Path,
    open: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let (folder, name) =
        socket.parent().zip(socket.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    if IS_MAC {
        return through_link(folder, |short| open(short.join(name)));
    }
    let folder = File::open(folder)?;
    open(Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name))
}

fn through_link<T>(folder: &Path, open: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let near = tempfile::tempdir_in("/tmp")?;
    std::os::unix::fs::symlink(folder, near.path().join("to"))?;
    open(near.path().join("to"))
}

/// Returns the name of the kind of file system that holds `path`.
#[cfg(target_os = "macos")]
pub fn file_system_of(path: &Path) -> Option<String> {
    let name = rustix::fs::statfs(path).ok()?.f_fstypename.map(i8::cast_unsigned);
    Some(std::ffi::CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned())
}

/// Returns the name of the kind of file system that holds `path`.
#[cfg(not(target_os = "macos"))]
pub fn file_system_of(path: &Path) -> Option<String> {
    kind_among(&String::from_utf8_lossy(&std::fs::read("/proc/self/mounts").ok()?), path)
}

/// Reads the kernel's table of mounts, in which a later one covers an earlier one.
#[cfg(any(test, not(target_os = "macos")))]
pub fn kind_among(mounts: &str, path: &Path) -> Option<String> {
    mounts.lines().rev().find_map(|line| {
        let mut fields = line.split(' ').skip(1);
        let (point, kind) = (fields.next()?.replace(r"\040", " "), fields.next()?);
        path.starts_with(point).then(|| kind.to_owned())
    })
}

/// Returns this process's shared libraries, by the names that its loader looks for.
#[cfg(target_os = "linux")]
pub fn loaded_libraries() -> Vec<PathBuf> {
    use std::ffi::{CStr, OsStr, c_int, c_void};
    use std::os::unix::ffi::OsStrExt;

    unsafe extern "C" fn note(
        library: *mut libc::dl_phdr_info,
        _: usize,
        found: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid record with a C string, and `found` is the list below.
        unsafe {
            let name = OsStr::from_bytes(CStr::from_ptr((*library).dlpi_name).to_bytes());
            (*found.cast::<Vec<PathBuf>>()).push(name.into());
        }
        0
    }

    let mut found = Vec::<PathBuf>::new();
    // SAFETY: `found` outlives the call, and nothing else uses it meanwhile.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut found).cast()) };
    // The program itself comes first.
    found.into_iter().skip(1).filter(|path| path.is_absolute()).collect()
}

#[cfg(not(target_os = "linux"))]
pub fn loaded_libraries() -> Vec<PathBuf> {
    Vec::new()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileTypeExt;
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn each_way_opens_a_socket_in_a_folder_with_a_long_path() {
        let top = tempfile::tempdir().unwrap();
        let folder = top.path().join("long".repeat(40));
        std::fs::create_dir(&folder).unwrap();
        let _open = [
            at_short_path(&folder.join("a"), UnixListener::bind).unwrap(),
            through_link(&folder, |it| UnixListener::bind(it.join("b"))).unwrap(),
        ];
        for name in ["a", "b"] {
            assert!(folder.join(name).metadata().unwrap().file_type().is_socket());
        }
    }
}
