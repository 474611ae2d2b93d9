//! A seccomp filter for the ways out of a scope that Landlock does not cover.

use std::io;
use std::mem::offset_of;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use libc::{c_long, c_ulong, seccomp_data, sock_filter};

use super::kernel::{Abi, checked};
use super::warden::metadata;

/// Calls added since Linux 5.1 have one number everywhere.
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const FILE_SETATTR: c_long = 469;
/// Numbers from here on belong to x86's x32 interface.
const FOREIGN_CALLS: u32 = 0x4000_0000;
/// The kernel's name for a 64-bit, little-endian machine.
const NATIVE: u32 = 0xc000_0000
    | cfg_select! {
        target_arch = "x86_64" => { 62 }
        target_arch = "aarch64" => { 183 }
        target_arch = "riscv64" => { 243 }
    };

/// An access list is an attribute, and sets the mode too. Tools that copy one fall back on `chmod`
/// where a file system has none.
const ATTRIBUTE_CALLS: [c_long; 9] = [
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    SETXATTRAT,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    REMOVEXATTRAT,
    FILE_SETATTR,
];
/// `FS_IOC_SETFLAGS`, `FS_IOC_FSSETXATTR` and `FS_IOC_ENABLE_VERITY`, which change a file that is
/// open only for reading.
const ATTRIBUTE_REQUESTS: [u32; 3] = [0x4008_6602, 0x401c_5820, 0x4080_6685];
/// The kernel's keyrings hold the user's tickets and keys.
const KEYRING_CALLS: [c_long; 3] = [libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key];
/// With the position of their flags.
const OPEN_CALLS: &[(c_long, usize)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
    (libc::SYS_openat, 2),
];

/// The calls that wait for the warden.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Watched {
    Nothing,
    Metadata,
    MetadataAndConnections,
}

/// Filters the calling thread for good, with all that it starts. The calls that are `watched` wait
/// for an answer on the descriptor that is returned.
pub fn install(abi: Abi, watched: Watched) -> io::Result<Option<OwnedFd>> {
    let (mut program, asks) = (program(abi, watched), watched != Watched::Nothing);
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    // Without this flag, kernels before 5.16 slow a filtered process down.
    let mut flags: c_ulong = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    if asks {
        flags |= libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        // This came with Linux 5.19, as ABI 2 did. It keeps signals from breaking off a call.
        flags |= abi.since(2, libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    }
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: `program` points to as many instructions as it says, and they outlive the call.
    let result = checked(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
    })?;
    // SAFETY: asked for a listener, the call returns a new descriptor, which nothing else owns.
    Ok(asks.then(|| unsafe { OwnedFd::from_raw_fd(result as RawFd) }))
}

fn program(abi: Abi, watched: Watched) -> Vec<sock_filter> {
    let when = |call: c_long, then| [skip_unless(libc::BPF_JEQ, call as u32, 1), then];
    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        sock_filter { jt: 1, ..skip_unless(libc::BPF_JEQ, NATIVE, 0) },
        fail(libc::ENOSYS),
        load(offset_of!(seccomp_data, nr)),
        skip_unless(libc::BPF_JGE, FOREIGN_CALLS, 1),
        fail(libc::ENOSYS),
    ];
    let ask = finish(libc::SECCOMP_RET_USER_NOTIF);
    if watched != Watched::Nothing {
        program.extend(metadata::CALLS.iter().flat_map(|(call, ..)| when(*call, ask)));
        // A process that is not dumpable could not be read by the warden, so it only seems to work.
        program.extend(by_argument(
            libc::SYS_prctl,
            0,
            !0,
            &[libc::PR_SET_DUMPABLE as u32],
            fail(0),
        ));
    }
    if watched == Watched::MetadataAndConnections {
        program.extend(when(libc::SYS_connect, ask));
    }
    program.extend(KEYRING_CALLS.iter().flat_map(|call| when(*call, fail(libc::ENOSYS))));
    program.extend(by_argument(
        libc::SYS_ioctl,
        1,
        !0,
        &ATTRIBUTE_REQUESTS,
        fail(libc::EOPNOTSUPP),
    ));
    program.extend(ATTRIBUTE_CALLS.iter().flat_map(|call| when(*call, fail(libc::EOPNOTSUPP))));
    // Its requests pass no filter.
    program.extend(when(libc::SYS_io_uring_setup, fail(libc::ENOSYS)));
    if !abi.guards_truncation() {
        // What is left needs a file that is open for writing, which Landlock does guard.
        program.extend(when(libc::SYS_truncate, fail(libc::EACCES)));
        // Its flags lie in memory, where a filter cannot look.
        program.extend(when(libc::SYS_openat2, fail(libc::ENOSYS)));
        // Both bits together open a file for neither reading nor writing.
        let neither = (libc::O_TRUNC | libc::O_WRONLY | libc::O_RDWR) as u32;
        let refused = [(libc::O_TRUNC | libc::O_RDONLY) as u32, neither];
        for (call, position) in OPEN_CALLS {
            program.extend(by_argument(*call, *position, neither, &refused, fail(libc::EACCES)));
        }
    }
    program.push(finish(libc::SECCOMP_RET_ALLOW));
    program
}

/// Decides `call` for good: by `then` if the `mask`ed argument is among `values`, else by allowing it.
fn by_argument(
    call: c_long,
    position: usize,
    mask: u32,
    values: &[u32],
    then: sock_filter,
) -> Vec<sock_filter> {
    let mut body = vec![
        load(offset_of!(seccomp_data, args) + position * size_of::<u64>()),
        instruction(libc::BPF_ALU | libc::BPF_AND | libc::BPF_K, mask),
    ];
    body.extend(values.iter().flat_map(|value| [skip_unless(libc::BPF_JEQ, *value, 1), then]));
    body.push(finish(libc::SECCOMP_RET_ALLOW));
    body.insert(0, skip_unless(libc::BPF_JEQ, call as u32, body.len() as u8));
    body
}

fn instruction(code: u32, operand: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k: operand }
}

fn load(offset: usize) -> sock_filter {
    instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32)
}

fn skip_unless(comparison: u32, operand: u32, instructions: u8) -> sock_filter {
    sock_filter {
        jf: instructions,
        ..instruction(libc::BPF_JMP | comparison | libc::BPF_K, operand)
    }
}

fn finish(action: u32) -> sock_filter {
    instruction(libc::BPF_RET | libc::BPF_K, action)
}

fn fail(errno: i32) -> sock_filter {
    finish(libc::SECCOMP_RET_ERRNO | errno as u32)
}

#[cfg(test)]
mod tests {
    use std::ffi::CString;
    use std::fs;
    use std::os::unix::ffi::OsStrExt;

    use rustix::fs::{Mode, OFlags};
    use rustix::io::Errno;

    use super::*;

    #[test]
    fn keyrings_and_a_files_flags_are_out_of_reach() {
        let file = tempfile::tempfile().unwrap();
        let filtered = || {
            install(Abi(9), Watched::Nothing).unwrap();
            let flagged = rustix::fs::ioctl_setflags(&file, rustix::fs::IFlags::NODUMP);
            assert_eq!(flagged, Err(Errno::OPNOTSUPP));
            assert_eq!(rustix::io::ioctl_fionread(&file), Ok(0));
            // SAFETY: there is no such operation, so the kernel reads nothing.
            let unknown = checked(unsafe { libc::syscall(libc::SYS_keyctl, -1) });
            assert_eq!(unknown.unwrap_err().raw_os_error(), Some(libc::ENOSYS));
        };
        std::thread::scope(|scope| scope.spawn(filtered).join().unwrap());
    }

    #[test]
    fn where_landlock_ignores_truncation_only_a_writer_can_truncate() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path();
        fs::write(path, "kept").unwrap();
        let filtered = || {
            install(Abi(2), Watched::Nothing).unwrap();
            let open = |flags| rustix::fs::open(path, flags | OFlags::TRUNC, Mode::empty());
            assert_eq!(open(OFlags::RDONLY).err(), Some(Errno::ACCESS));
            assert_eq!(open(OFlags::WRONLY | OFlags::RDWR).err(), Some(Errno::ACCESS));
            let name = CString::new(path.as_os_str().as_bytes()).unwrap();
            // SAFETY: `name` ends in NUL.
            assert_eq!(unsafe { libc::truncate(name.as_ptr(), 0) }, -1);
            assert_eq!(fs::read_to_string(path).unwrap(), "kept");
            open(OFlags::WRONLY).unwrap();
            assert_eq!(fs::read_to_string(path).unwrap(), "");
        };
        std::thread::scope(|scope| scope.spawn(filtered).join().unwrap());
    }
}
