//! Busy-waiting, and the kernel's work of putting threads to sleep on locks.

use stallscope_code::Spin;
use stallscope_evidence::Context;

use super::Docket;
use super::kernel::Call;
use crate::Cause;
use crate::runtime::Roles;

pub(super) fn charge_spinning(docket: &mut Docket, roles: &Roles) {
    let points = docket.points;
    let spins = docket.clue("spins while another thread holds the lock".into());
    let sleeps = docket.clue("goes to sleep on the lock and wakes others".into());
    for (index, point) in points.all.iter().enumerate() {
        let role = roles.at(point.sample.stack);
        let call = Call::of(points, point);
        let spin = point.spin.filter(|_| point.sample.context == Context::User || point.syscall.is_none());
        match (spin, call) {
            (_, Some(Call::Yield)) | (Some(_), _) if role.lock => docket.charge(index, Cause::Locks, spins, true),
            (Some(Spin::Lock), _) if !role.barrier => docket.charge(index, Cause::Locks, spins, true),
            (_, Some(Call::Yield)) | (Some(_), _) => docket.charge(index, Cause::Imbalance, None, true),
            (None, Some(_)) if role.lock => docket.charge(index, Cause::Locks, sleeps, true),
            (None, _) => continue,
        };
    }
}
