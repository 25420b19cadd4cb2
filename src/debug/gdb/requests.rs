//! Reading from gdb, and answering the one request that `gdbstub` does not know.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use rustix::net::{RecvFlags, recv};

use crate::debug::View;

/// gdb gives up on a Windows target that cannot say where a thread's TEB is.
const WHERE_IS_THE_TEB: &[u8] = b"$qGetTIBAddr:";
const BREAK_IN: u8 = 3;
const MAX_PACKET_BYTES: u64 = 1 << 16;

pub struct Requests {
    stream: BufReader<TcpStream>,
    packet: VecDeque<u8>,
}

impl Requests {
    pub fn new(stream: TcpStream) -> Self {
        Self { stream: BufReader::new(stream), packet: VecDeque::new() }
    }

    /// The next byte for `gdbstub`, unless gdb has gone.
    pub fn next_byte(&mut self, view: &View) -> Option<u8> {
        while self.packet.is_empty() {
            let packet = self.read_packet()?;
            match packet.strip_prefix(WHERE_IS_THE_TEB) {
                Some(thread) => self.reply(&teb(view, thread).map_or("E01".into(), |teb| format!("{teb:x}")))?,
                None => self.packet = packet.into(),
            }
        }
        self.packet.pop_front()
    }

    /// A packet with its checksum, or one byte from between packets.
    fn read_packet(&mut self) -> Option<Vec<u8>> {
        let (mut packet, mut checksum) = (vec![0], [0; 2]);
        self.stream.read_exact(&mut packet).ok()?;
        if packet == b"$" {
            self.stream.by_ref().take(MAX_PACKET_BYTES).read_until(b'#', &mut packet).ok()?;
            self.stream.read_exact(&mut checksum).ok()?;
            packet.extend(checksum);
        }
        Some(packet)
    }

    fn reply(&mut self, text: &str) -> Option<()> {
        let checksum = text.bytes().fold(0, u8::wrapping_add);
        self.stream.get_mut().write_all(format!("+${text}#{checksum:02x}").as_bytes()).ok()
    }
}

/// The request names the thread as `THREAD#` or `pPROCESS.THREAD#`.
fn teb(view: &View, request: &[u8]) -> Option<u64> {
    let thread = str::from_utf8(request).ok()?.split('#').next()?.rsplit('.').next()?;
    let cpu = view.threads.get(&u32::from_str_radix(thread, 16).ok()?).or(view.cpu())?;
    Some(cpu.width.pick(cpu.fs_base, cpu.gs_base))
}

/// Whether gdb has asked to break in, or has gone. The request stays unread.
pub fn wants_to_stop(stream: &TcpStream) -> bool {
    let mut waiting = [0; 16];
    let peeked = recv(stream, &mut waiting, RecvFlags::PEEK | RecvFlags::DONTWAIT);
    peeked.is_ok_and(|(len, _)| len == 0 || waiting[..len].contains(&BREAK_IN))
}
