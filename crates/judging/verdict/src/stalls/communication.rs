//! A rank polls while it waits, so all of its time inside MPI is communication, and none is work or a lock.

use super::claims::Claims;
use crate::Cause;

pub(super) fn charge(claims: &mut Claims) {
    let Claims { points, roles, .. } = *claims;
    for point in (0..points.all.len()).filter(|&point| roles.at(points.all[point].sample.stack).mpi) {
        claims.charge(point, Cause::Communication, None, true);
    }
}
