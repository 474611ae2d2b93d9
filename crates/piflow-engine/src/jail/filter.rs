//! A seccomp filter for the ways of changing a file that Landlock does not cover.

use std::io;
use std::mem::offset_of;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use libc::{c_long, c_ulong, seccomp_data, sock_filter};

use super::kernel::{Abi, checked};

/// Calls added since Linux 5.1 have one number everywhere.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
/// Numbers from here on belong to x86's x32 interface.
const FOREIGN_CALLS: u32 = 0x4000_0000;
/// The kernel's name for a 64-bit, little-endian machine.
const NATIVE: u32 = 0xc000_0000
    | cfg_select! {
        target_arch = "x86_64" => { 62 }
        target_arch = "aarch64" => { 183 }
        target_arch = "riscv64" => { 243 }
    };

/// Each call that sets a mode, and which of its arguments mean what.
pub const MODE_CALLS: &[(c_long, Operands)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Operands { descriptor: None, path: Some(0), mode: 1, flags: None }),
    (libc::SYS_fchmod, Operands { descriptor: Some(0), path: None, mode: 1, flags: None }),
    (libc::SYS_fchmodat, Operands { descriptor: Some(0), path: Some(1), mode: 2, flags: None }),
    (FCHMODAT2, Operands { descriptor: Some(0), path: Some(1), mode: 2, flags: Some(3) }),
];
/// An access list is an attribute, and sets the mode too. Tools that copy one fall back on `chmod`
/// where a file system has none.
const ATTRIBUTE_CALLS: [c_long; 8] = [
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    SETXATTRAT,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    REMOVEXATTRAT,
];
/// With the position of their flags.
const OPEN_CALLS: &[(c_long, usize)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
    (libc::SYS_openat, 2),
];

pub struct Operands {
    pub descriptor: Option<usize>,
    pub path: Option<usize>,
    pub mode: usize,
    pub flags: Option<usize>,
}

/// Filters the calling thread for good, with all that it starts. If `asks`, changes of mode wait
/// for an answer on the descriptor that is returned.
pub fn install(abi: Abi, asks: bool) -> io::Result<Option<OwnedFd>> {
    let mut program = program(abi, asks);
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

fn program(abi: Abi, asks: bool) -> Vec<sock_filter> {
    let allow = finish(libc::SECCOMP_RET_ALLOW);
    let when = |call: c_long, then| [skip_unless(libc::BPF_JEQ, call as u32, 1), then];
    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        sock_filter { jt: 1, ..skip_unless(libc::BPF_JEQ, NATIVE, 0) },
        fail(libc::ENOSYS),
        load(offset_of!(seccomp_data, nr)),
        skip_unless(libc::BPF_JGE, FOREIGN_CALLS, 1),
        fail(libc::ENOSYS),
    ];
    for (call, _) in MODE_CALLS.iter().filter(|_| asks) {
        program.extend(when(*call, finish(libc::SECCOMP_RET_USER_NOTIF)));
    }
    program.extend(ATTRIBUTE_CALLS.iter().flat_map(|call| when(*call, fail(libc::EOPNOTSUPP))));
    // Its requests pass no filter.
    program.extend(when(libc::SYS_io_uring_setup, fail(libc::ENOSYS)));
    if !abi.guards_truncation() {
        // What is left needs a file that is open for writing, which Landlock does guard.
        program.extend(when(libc::SYS_truncate, fail(libc::EACCES)));
        // Its flags lie in memory, where a filter cannot look.
        program.extend(when(libc::SYS_openat2, fail(libc::ENOSYS)));
        for (call, position) in OPEN_CALLS {
            let relevant = (libc::O_TRUNC | libc::O_WRONLY | libc::O_RDWR) as u32;
            let is = |flags: i32| skip_unless(libc::BPF_JEQ, flags as u32, 1);
            program.extend([
                skip_unless(libc::BPF_JEQ, *call as u32, 7),
                load(offset_of!(seccomp_data, args) + position * size_of::<u64>()),
                instruction(libc::BPF_ALU | libc::BPF_AND | libc::BPF_K, relevant),
                is(libc::O_TRUNC | libc::O_RDONLY),
                fail(libc::EACCES),
                // Both bits together open a file for neither reading nor writing.
                is(libc::O_TRUNC | libc::O_WRONLY | libc::O_RDWR),
                fail(libc::EACCES),
                allow,
            ]);
        }
    }
    program.push(allow);
    program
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
    fn where_landlock_ignores_truncation_only_a_writer_can_truncate() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path();
        fs::write(path, "kept").unwrap();
        let filtered = || {
            install(Abi(2), false).unwrap();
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
