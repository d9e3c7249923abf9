//! Reading what an agent and a recorder send each other.

use std::io::Read;

/// Waits for the next frame, and returns the bytes of its items.
pub fn receive(mut socket: impl Read) -> Vec<u8> {
    let mut length = [0; 4];
    socket.read_exact(&mut length).unwrap();
    let mut frame = vec![0; u32::from_le_bytes(length) as usize];
    socket.read_exact(&mut frame).unwrap();
    frame
}
