//! The course of one run: when counting is on, and what ends it.

use std::io;
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::time::Duration;

use stallscope_process::Error;
use stallscope_process::child::{Child, Gate};
use stallscope_process::clock::{Clock, GRACE, MILLISECOND, PromptWaking, nanoseconds};
use stallscope_process::descriptors::DescriptorLimit;
use stallscope_process::signals::{Received, Signals};

use super::control::{Command, Control};
use super::regions::Regions;
use super::{Listener, Options, Target, Update};
use crate::reach::Reach;

/// How often we look whether processes that are not our children still live.
const LIFE_CHECK_NS: u64 = 20 * MILLISECOND;

pub(super) struct Run<'a> {
    pub options: &'a Options,
    pub child: Option<Child>,
    pub clock: Clock,
    pub descriptors: DescriptorLimit,
    /// Whether a signal or a closed pipe ended it, so that no other should follow.
    pub is_last: bool,
    pub has_started: bool,
    /// Named processes or threads that ended, and when.
    pub departed: Vec<(u32, u64)>,
    _prompt: Option<PromptWaking>,
    signals: Rc<Signals>,
    gate: Option<Gate>,
    control: Option<&'a Control>,
    switch_on_ns: u64,
    end_ns: u64,
    next_life_check_ns: u64,
    on_since_ns: Option<u64>,
    on_before_ns: u64,
}

impl<'a> Run<'a> {
    /// Forks the command, if there is one, and holds it.
    pub fn prepare(options: &'a Options, signals: &Rc<Signals>, regions: Option<&Regions>) -> Result<Self, Error> {
        let fork = || Child::fork_with(&options.command, signals.clone(), None, regions.map(|it| &it.listener));
        let forked = (!options.command.is_empty()).then(fork);
        let (child, gate) = forked.transpose()?.unzip();
        let delay_ns = options.delay.map(nanoseconds);
        Ok(Self {
            options,
            child,
            clock: Clock::start(),
            descriptors: DescriptorLimit::raise(),
            _prompt: (options.interval.is_some() || options.every.is_some()).then(PromptWaking::start),
            is_last: false,
            has_started: false,
            departed: Vec::new(),
            signals: signals.clone(),
            gate,
            control: options.control.as_ref(),
            switch_on_ns: delay_ns.filter(|&delay_ns| delay_ns > 0).unwrap_or(u64::MAX),
            end_ns: delay_ns.unwrap_or(0).saturating_add(options.timeout.map_or(u64::MAX, nanoseconds)),
            next_life_check_ns: if options.target.ids().is_empty() { u64::MAX } else { LIFE_CHECK_NS },
            on_since_ns: (delay_ns == Some(0)).then_some(0),
            on_before_ns: 0,
        })
    }

    pub fn pid(&self) -> Option<u32> {
        self.child.as_ref().map(|child| child.pid)
    }

    pub fn starts_at_exec(&self) -> bool {
        self.is_on() && self.options.target == Target::Command
    }

    /// Before the start. None unless the events follow a command.
    pub fn watch_reach(&self) -> Option<Reach> {
        self.pid().filter(|_| self.options.target == Target::Command).and_then(Reach::watch)
    }

    pub fn is_out_of(&self, reach: Option<&Reach>) -> bool {
        reach.zip(self.child.as_ref()).is_some_and(|(reach, command)| reach.is_lost(command))
    }

    pub fn is_on(&self) -> bool {
        self.on_since_ns.is_some()
    }

    /// Time series begin when the delay is over.
    pub fn origin_ns(&self) -> u64 {
        self.options.delay.map_or(0, nanoseconds)
    }

    /// For how long counting has been on.
    pub fn on_ns(&self, now_ns: u64) -> u64 {
        self.on_before_ns + self.on_since_ns.map_or(0, |since_ns| now_ns - since_ns)
    }

    /// The clock starts first, so that no count is of more time than it shows.
    pub fn start(&mut self, switch_on: impl FnOnce() -> io::Result<()>) -> Result<(), Error> {
        self.clock = Clock::start();
        self.is_on().then(switch_on).transpose()?;
        self.gate.take().map_or(Ok(()), Gate::open).map(|()| self.has_started = true)
    }

    /// Waits until `until_ns`, until one of `others` can be read, or for less. False when the run is over.
    pub fn wait(
        &mut self,
        until_ns: u64,
        others: &[BorrowedFd],
        switch: &mut dyn FnMut(bool) -> io::Result<()>,
        listener: &mut Listener,
    ) -> io::Result<bool> {
        let wake_ns = until_ns.min(self.end_ns).min(self.switch_on_ns).min(self.next_life_check_ns);
        let others: Vec<_> = others.iter().copied().chain(self.control.map(Control::descriptor)).collect();
        let received =
            self.signals.wait_also_for(&others, Duration::from_nanos(wake_ns.saturating_sub(self.clock.now())));
        match received {
            Some(Received::Child) if self.child.as_ref().is_some_and(Child::has_ended) => return Ok(false),
            Some(Received::Child) => self.child.iter().for_each(Child::reap_orphans),
            Some(Received::End) if self.child.is_none() => {
                self.is_last = true;
                return Ok(false);
            }
            Some(Received::End) => {
                // What the command does about the signal is part of its work.
                (self.is_last, self.end_ns) = (true, self.end_ns.min(self.clock.now() + nanoseconds(GRACE)));
            }
            _ => {}
        }
        if self.clock.now() >= self.switch_on_ns {
            self.switch_on_ns = u64::MAX;
            self.switch(true, switch)?;
        }
        self.obey(switch, listener)?;
        Ok(self.has_time_left() && self.has_something_to_count())
    }

    fn switch(&mut self, on: bool, switch: &mut dyn FnMut(bool) -> io::Result<()>) -> io::Result<()> {
        let now_ns = self.clock.now();
        (self.on_before_ns, self.on_since_ns) = (self.on_ns(now_ns), on.then_some(now_ns));
        switch(on)
    }

    fn obey(&mut self, switch: &mut dyn FnMut(bool) -> io::Result<()>, listener: &mut Listener) -> io::Result<()> {
        let Some((control, command)) = self.control.and_then(|control| Some((control, control.next()?))) else {
            return Ok(());
        };
        match command {
            Command::Switch(on) => self.switch(on, switch)?,
            Command::Ping => {}
            Command::Unknown(text) => {
                let _ = listener(Update::Warning(&format!("--control takes enable, disable and ping, not `{text}`")));
            }
            Command::End => self.control = None,
        }
        control.acknowledge();
        Ok(())
    }

    fn has_time_left(&mut self) -> bool {
        let is_up = self.clock.now() >= self.end_ns;
        if let Some(child) = self.child.as_ref().filter(|_| is_up && !self.is_last) {
            child.terminate();
        }
        !is_up
    }

    fn has_something_to_count(&mut self) -> bool {
        let (target, now_ns) = (&self.options.target, self.clock.now());
        if now_ns < self.next_life_check_ns {
            return true;
        }
        self.next_life_check_ns = now_ns + LIFE_CHECK_NS;
        for &id in target.ids() {
            if self.departed.iter().all(|(known, _)| *known != id) && !target.is_alive(id) {
                self.departed.push((id, now_ns));
            }
        }
        self.child.is_some() || self.departed.len() < target.ids().len()
    }

    /// Gives up the command, which exits by itself if it was never started.
    pub fn into_child(self) -> Option<Child> {
        self.child
    }
}
