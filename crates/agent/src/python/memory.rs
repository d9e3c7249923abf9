//! Two ways to read the interpreter's memory: in place, and through the kernel.

use std::io::IoSliceMut;
use std::ptr;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

/// It divides a page, so a block is there whole or not at all.
const BLOCK: usize = 512;

/// The most blocks that one system call takes.
const MOST_BLOCKS: usize = 1024;

pub(super) trait Memory {
    /// The word at `offset` in the struct at `address`. Both are multiples of 8.
    fn word(&mut self, address: usize, offset: usize) -> Option<usize>;

    /// A field that is shorter than a word. The bytes after it are in the result's upper ones.
    #[inline]
    fn field(&mut self, address: usize, offset: usize) -> Option<usize> {
        Some(self.word(address, offset & !7)? >> (8 * (offset & 7)))
    }
}

/// Plain loads.
pub(super) struct InPlace(());

impl InPlace {
    /// # Safety
    ///
    /// Each word that is asked of it must be readable.
    pub(super) unsafe fn new() -> Self {
        Self(())
    }
}

impl Memory for InPlace {
    #[inline]
    fn word(&mut self, address: usize, offset: usize) -> Option<usize> {
        let word = ptr::with_exposed_provenance::<usize>(address.wrapping_add(offset));
        // SAFETY: its maker's promise. It is volatile, since the interpreter writes neighbours of
        // the field that is wanted.
        Some(unsafe { word.read_volatile() })
    }
}

/// Copies of the blocks that have been asked for. Any address is harmless to it.
#[derive(Default)]
pub(super) struct Snapshot {
    blocks: Vec<Block>,
}

struct Block {
    address: usize,
    is_used: bool,
    bytes: [u8; BLOCK],
}

impl Snapshot {
    /// Copies again, and all at once, the blocks that were used since the last time.
    pub(super) fn refresh(&mut self) {
        self.blocks.retain_mut(|it| std::mem::take(&mut it.is_used));
        self.blocks.truncate(MOST_BLOCKS);
        let blocks = self.blocks.iter_mut();
        let (from, mut to): (Vec<_>, Vec<_>) = blocks
            .map(|it| (place(it.address, BLOCK), IoSliceMut::new(&mut it.bytes)))
            .unzip();
        let copied = process_vm_readv(Pid::this(), &mut to, &from);
        self.blocks.truncate(copied.unwrap_or(0) / BLOCK);
    }
}

impl Memory for Snapshot {
    fn word(&mut self, address: usize, offset: usize) -> Option<usize> {
        let wanted = address.checked_add(offset)?;
        let (address, offset) = (wanted - wanted % BLOCK, wanted % BLOCK);
        let known = self.blocks.iter().rposition(|it| it.address == address);
        if known.is_none() {
            let mut bytes = [0; BLOCK];
            copy(address, &mut bytes).ok()?;
            self.blocks.push(Block {
                address,
                is_used: true,
                bytes,
            });
        }
        let place = known.unwrap_or(self.blocks.len() - 1);
        let block = &mut self.blocks[place];
        block.is_used = true;
        let word = block.bytes[offset..].first_chunk();
        word.copied().map(usize::from_ne_bytes)
    }
}

/// Fills `to` from `address`, or fails if any of that is not readable.
pub(super) fn copy(address: usize, to: &mut [u8]) -> nix::Result<()> {
    let (length, from) = (to.len(), [place(address, to.len())]);
    match process_vm_readv(Pid::this(), &mut [IoSliceMut::new(to)], &from)? == length {
        true => Ok(()),
        false => Err(nix::Error::EFAULT),
    }
}

fn place(base: usize, len: usize) -> RemoteIoVec {
    RemoteIoVec { base, len }
}
