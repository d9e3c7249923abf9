//! Two ways to read the interpreter's memory: in place, and through the kernel.

use std::io::IoSliceMut;
use std::ptr;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

/// It divides a page, so a block is there whole or not at all.
const BLOCK: usize = 512;

/// The most blocks that one system call takes.
const MOST_BLOCKS: usize = 1024;

/// The refreshes for which a block that is not used is kept.
const OLDEST: u8 = 8;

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
    /// By address.
    blocks: Vec<Block>,
}

struct Block {
    address: usize,
    /// The refreshes since it was last used.
    age: u8,
    bytes: Box<[u8; BLOCK]>,
}

impl Snapshot {
    /// Copies the blocks that were used lately again. Neighbours are copied as one, so that a
    /// thread has hardly any time to change its frames in between.
    pub(super) fn refresh(&mut self) {
        self.blocks.iter_mut().for_each(|it| it.age += 1);
        self.blocks.retain(|it| it.age <= OLDEST);
        self.blocks.truncate(MOST_BLOCKS);
        let runs = (self.blocks).chunk_by(|first, next| next.address - first.address == BLOCK);
        let from = Vec::from_iter(runs.map(|run| place(run[0].address, run.len() * BLOCK)));
        let to = self
            .blocks
            .iter_mut()
            .map(|it| IoSliceMut::new(&mut *it.bytes));
        let copied = process_vm_readv(Pid::this(), &mut Vec::from_iter(to), &from);
        self.blocks.truncate(copied.unwrap_or(0) / BLOCK);
    }
}

impl Memory for Snapshot {
    fn word(&mut self, address: usize, offset: usize) -> Option<usize> {
        let wanted = address.checked_add(offset)?;
        let (address, offset) = (wanted - wanted % BLOCK, wanted % BLOCK);
        let place = self.blocks.partition_point(|it| it.address < address);
        if self
            .blocks
            .get(place)
            .is_none_or(|it| it.address != address)
        {
            let (mut bytes, age) = (Box::new([0; BLOCK]), 0);
            copy(address, &mut *bytes).ok()?;
            self.blocks.insert(
                place,
                Block {
                    address,
                    age,
                    bytes,
                },
            );
        }
        let block = &mut self.blocks[place];
        block.age = 0;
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
