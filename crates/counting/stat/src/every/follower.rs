//! Keeps a sampling group on every thread of the target, and collects its records.

use std::io;

use stallscope_machine::online_cpus;
use stallscope_perf_sys::{Sampling, Site};

use super::channels::{Channel, Lane, Opener, carrier};
use super::records::{self, Body, Record};
use super::stretches::Totals;

/// All rings of the CPUs together. An ordinary user may lock about 8 MB.
const RING_BUDGET: usize = 4 << 20;
const THREAD_RING: usize = 128 << 10;
const NEWS_RING: usize = 32 << 10;

pub(super) struct Follower<'a> {
    opener: Opener<'a>,
    lanes: &'a [Lane<'a>],
    /// Whether new threads get their groups from us, and not from the kernel.
    pub joins_late: bool,
    pub channels: Vec<Channel>,
    /// Of channels that are closed.
    totals: Totals,
    pub is_on: bool,
    pub joined: u64,
    /// Threads that ended before we reached them, or for which there was no room.
    pub missed: u64,
}

impl<'a> Follower<'a> {
    pub fn open(opener: Opener<'a>, lanes: &'a [Lane<'a>], threads: &[u32], inherit: bool) -> io::Result<Self> {
        let kernel_inherits = inherit && opener.group(&lanes[0], Site::THIS_THREAD, true).is_ok();
        let (joins_late, channels, totals) = (inherit && !kernel_inherits, Vec::new(), Totals::default());
        let mut follower = Self { opener, lanes, joins_late, channels, totals, is_on: false, joined: 0, missed: 0 };
        let cpus = online_cpus("/".as_ref());
        for &cpu in &cpus {
            let lane = lanes.iter().find(|lane| kernel_inherits && lane.covers(cpu));
            let bytes = if kernel_inherits { (RING_BUDGET / cpus.len()).max(THREAD_RING) } else { NEWS_RING };
            // Our own event keeps the ring alive whichever threads end.
            let owner =
                || carrier(Site::ThreadOnCpu(0, cpu), false, Sampling { wakes: joins_late, ..Sampling::default() });
            let mut channel = Channel::new(owner, bytes, lane.map_or(&[], |lane| &lane.members), None)?;
            for site in threads.iter().map(|&tid| Site::ThreadOnCpu(tid, cpu)) {
                let news = carrier(site, inherit, Sampling { threads: true, ..Sampling::default() });
                unless_gone(news.and_then(|news| channel.ring.adopt(news)))?;
                unless_gone(lane.map_or(Ok(()), |lane| channel.add(follower.opener.group(lane, site, true)?)))?;
            }
            follower.channels.push(channel);
        }
        if !kernel_inherits {
            threads.iter().try_for_each(|&tid| unless_gone(follower.join(tid)))?;
        }
        follower.opener.starts_at_exec = false;
        Ok(follower)
    }

    fn join(&mut self, tid: u32) -> io::Result<()> {
        for lane in self.lanes {
            let owner = || carrier(Site::Thread(tid), false, Sampling::default());
            let mut channel = Channel::new(owner, THREAD_RING, &lane.members, Some(tid))?;
            channel.add(self.opener.group(lane, Site::Thread(tid), false)?)?;
            if self.is_on {
                channel.set_enabled(true)?;
            }
            self.channels.push(channel);
        }
        Ok(())
    }

    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        self.channels.iter().try_for_each(|channel| channel.set_enabled(enabled))
    }

    /// Passes on each new record with the events of its group, and follows the threads that it tells of.
    pub fn drain(&mut self, mut take: impl FnMut(Record, &[usize])) -> io::Result<()> {
        let (mut started, mut ended, mut closed) = (Vec::new(), Vec::new(), Vec::new());
        // The CPUs' channels come first, so a thread's own is drained after its end was heard of.
        for (index, Channel { ring, members, owner, .. }) in self.channels.iter_mut().enumerate() {
            closed.extend(owner.is_some_and(|owner| ended.contains(&owner)).then_some(index));
            ring.drain(|bytes| {
                let Some(record) = records::parse(bytes) else { return };
                match record.body {
                    Body::Fork { .. } if self.joins_late => started.push(record.tid),
                    Body::Exit if owner.is_none() => ended.push(record.tid),
                    _ => {}
                }
                take(record, members);
            });
        }
        for tid in started {
            let is_joined = self.join(tid).is_ok();
            (self.joined, self.missed) = (self.joined + u64::from(is_joined), self.missed + u64::from(!is_joined));
        }
        closed.into_iter().rev().try_for_each(|index| self.channels.remove(index).add_totals_to(&mut self.totals))
    }

    pub fn totals(&self) -> io::Result<Totals> {
        let mut totals = self.totals.clone();
        self.channels.iter().try_for_each(|channel| channel.add_totals_to(&mut totals)).map(|()| totals)
    }
}

fn unless_gone(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.raw_os_error() == Some(libc::ESRCH) { Ok(()) } else { Err(error) })
}
