//! Chooses a proxy by the usual variables: one for each scheme, with exceptions, and never for this machine itself.

use std::net::IpAddr;

/// `setting` is given the name of an environment variable.
pub(crate) fn for_server(
    scheme: &str,
    host: &str,
    port: u16,
    setting: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    let either_case = |name: &str| {
        [name.into(), name.to_uppercase()].iter().find_map(|name| setting(name).filter(|it| !it.trim().is_empty()))
    };
    let host = host.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase();
    let is_local = host.parse().map_or_else(
        |_| is_under(&host, "localhost"),
        |it: IpAddr| it.to_canonical().is_loopback() || it.is_unspecified(),
    );
    let exceptions = either_case("no_proxy").unwrap_or_default().to_lowercase();
    let is_excepted = exceptions.split([',', ' ', '\t']).any(|entry| covers(entry, &host, port));
    // In a CGI program, a client's header sets the variable in upper case.
    let own = if scheme == "http" && setting("REQUEST_METHOD").is_some() {
        setting("http_proxy")
    } else {
        either_case(&format!("{scheme}_proxy"))
    };
    own.or_else(|| either_case("all_proxy")).filter(|_| !is_local && !is_excepted)
}

fn covers(entry: &str, host: &str, port: u16) -> bool {
    let entry = entry.strip_suffix(&format!(":{port}")).filter(|_| entry.parse::<IpAddr>().is_err()).unwrap_or(entry);
    let (name, prefix) = entry.split_once('/').map_or((entry, None), |(name, bits)| (name, Some(bits)));
    let bits = |address: IpAddr| match address {
        IpAddr::V4(address) => (u128::from(address.to_bits()) << 96, 32),
        IpAddr::V6(address) => (address.to_bits(), 128),
    };
    match (name.trim_matches(['[', ']']).parse().map(bits), host.parse().map(bits)) {
        (Ok((network, width)), Ok((address, its_width))) => {
            let prefix = prefix.map_or(Ok(width), str::parse::<u32>);
            width == its_width
                && prefix.is_ok_and(|prefix| prefix <= width && (network ^ address).leading_zeros() >= prefix)
        }
        (Err(_), Err(_)) if entry != "*" => is_under(host, entry.trim_start_matches('*').trim_matches('.')),
        _ => entry == "*",
    }
}

fn is_under(host: &str, domain: &str) -> bool {
    !domain.is_empty() && host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn is_proxied(scheme: &str, host: &str, exceptions: &str) -> bool {
        let setting = |name: &str| {
            [("HTTPS_PROXY", "proxy"), ("NO_PROXY", exceptions)].iter().find(|it| it.0 == name).map(|it| it.1.into())
        };
        for_server(scheme, host, 443, setting).is_some()
    }

    #[test]
    fn a_proxy_is_for_its_own_scheme_and_for_other_machines() {
        assert!(is_proxied("https", "a.test", "") && !is_proxied("http", "a.test", ""));
        assert!(!["localhost", "127.8.0.1", "[::1]", "a.localhost."].iter().any(|host| is_proxied("https", host, "")));
        assert!(is_proxied("https", "nota.test", "a.test, a.test:80") && !is_proxied("https", "[fd00::1]", "fd00::/8"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_spelling_of_an_exception_holds(gap in ",|, | | , ", name in r"a\.test|\.A\.test|\*\.a\.test|a\.test:443|\*", last: u8) {
            let list = ["other", &name, "192.0.2.0/25"].join(&gap);
            prop_assert!(!is_proxied("https", "b.a.test", &list));
            prop_assert_eq!(is_proxied("https", &format!("192.0.2.{last}"), &list), last >= 128 && name != "*");
        }
    }
}
