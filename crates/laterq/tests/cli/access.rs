//! Tokens and TLS, with the binary on both ends.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tempfile::TempDir;

use crate::support::{Broker, Finished, Process, finish, laterq, serve_command};

/// Every token here ends so, and no output may hold it.
const SECRET: &str = "-0123456789-s3cret";

#[test]
fn a_token_comes_from_the_flag_or_else_the_variable() {
    let broker = guarded(tempfile::tempdir().unwrap(), &[]);
    broker.run("send t").fails(6, "Pass a token with LATERQ_TOKEN");
    run_as(&broker, "wrong", "send t").fails(6, "token");
    run_as(&broker, "wrong", "recv t").fails(6, "token");
    run_as(&broker, "wrong", "backup copy").fails(6, "token");
    run_as(&broker, "wrong", "bench single --messages 1").fails(6, "token");
    run_as(&broker, "two\nlines", "send t").fails(2, "token: ");
    run_as(&broker, "admin", "send t first").ok();
    run_as(&broker, "wrong", &format!("send t second --token admin{SECRET}")).ok();
    assert_eq!(run_as(&broker, "admin", "recv t --count 2").ok(), "first\nsecond\n");
}

#[test]
fn each_role_is_enough_for_its_commands_and_no_others() {
    let broker = guarded(tempfile::tempdir().unwrap(), &[]);
    fs::write(broker.path("rows.csv"), "key,delay\nb,1h\n").unwrap();
    fs::write(broker.path("t.toml"), "[topics.t]").unwrap();
    let commands = [
        ("publish", "send t due"),
        ("publish", "send t --key a --in 1h"),
        ("publish", "reschedule t --key a --in 2h"),
        ("publish", "cancel t --key a"),
        ("publish", "import t rows.csv"),
        ("consume", "recv t --count 1 --exec true"),
        ("read", "list t"),
        ("read", "export t"),
        ("read", "topic list"),
        ("read", "topic forecast t"),
        ("read", "dead list t"),
        ("read", "clock"),
        ("admin", "group set t g"),
        ("admin", "cancel t --key b --force"),
        ("admin", "apply t.toml"),
        ("admin", "clock advance 1s"),
        ("admin", "backup copy"),
    ];
    for (role, words) in commands {
        for other in ["publish", "consume", "read"].into_iter().filter(|other| *other != role) {
            assert_eq!(run_as(&broker, other, words).code, Some(6), "{other}: {words}");
        }
        run_as(&broker, role, words).ok();
    }
    run_as(&broker, "publish", "send another").fails(6, "another");
}

#[test]
fn a_move_has_a_token_and_an_authority_for_each_side() {
    let (old, key) = (guarded(tempfile::tempdir().unwrap(), &[]), KeyPair::generate().unwrap());
    let certificate = for_loopback().self_signed(&key).unwrap().pem();
    let new = with_tls(tempfile::tempdir().unwrap(), &certificate, &key);
    fs::write(old.path("new.pem"), certificate).unwrap();
    fs::write(old.path("other.pem"), authority().pem()).unwrap();
    run_as(&old, "admin", "send t hello").ok();

    let untrusted = format!("move --to {} --ca-cert other.pem", new.url);
    run_as(&old, "admin", &untrusted).fails(6, "--to-ca-cert");
    let words = format!("{untrusted} --to-ca-cert new.pem --to-token");
    for role in ["publish", "consume", "read"] {
        run_as(&old, role, &format!("{words} admin{SECRET}")).fails(6, "the old server: token");
        run_as(&old, "admin", &format!("{words} {role}{SECRET}")).fails(6, "the new server: token");
    }
    run_as(&old, "admin", &format!("{words} admin{SECRET}")).ok();
    assert_eq!(run_as(&new, "consume", "recv t --wait 0s --ca-cert cert.pem").ok(), "hello\n");
}

#[test]
fn bench_passes_its_token_on() {
    let broker = guarded(tempfile::tempdir().unwrap(), &[]);
    run_as(&broker, "admin", "bench burst --messages 10").ok();
}

#[test]
fn no_help_or_usage_error_shows_the_token() {
    let token = format!("a{SECRET}");
    let cases: [(&[&str], _); 6] = [
        (&["--help"], 0),
        (&["send", "--help"], 0),
        (&["serve", "--help"], 0),
        (&["completions", "zsh"], 0),
        (&["send", "--token", &token], 2),
        (&["serve", "--token", &token], 2),
    ];
    for (args, code) in cases {
        let finished = finish(laterq(args).env("LATERQ_TOKEN", &token), b"");
        assert_eq!(without_secret(finished).code, Some(code), "{args:?}");
    }
}

#[test]
fn a_private_authority_is_trusted_only_when_named() {
    let (folder, key) = (tempfile::tempdir().unwrap(), KeyPair::generate().unwrap());
    let (ours, theirs) = (authority(), authority());
    let certificate = for_loopback().signed_by(&key, &ours).unwrap();
    fs::write(folder.path().join("ours.pem"), ours.pem()).unwrap();
    fs::write(folder.path().join("theirs.pem"), theirs.pem()).unwrap();
    let mut broker = with_tls(folder, &certificate.pem(), &key);
    assert!(broker.url.starts_with("https://"), "{}", broker.url);

    run_as(&broker, "admin", "send t refused --ca-cert theirs.pem").fails(6, "--ca-cert");
    // A machine may have no certificates of its own, which is another error.
    assert_ne!(run_as(&broker, "admin", "send t refused").code, Some(0));
    run_as(&broker, "admin", "send t --ca-cert absent.pem").fails(2, "cannot read absent.pem");
    run_as(&broker, "admin", "send t --ca-cert key.pem").fails(2, "no certificate found");
    run_as(&broker, "admin", "bench --ca-cert ours.pem").fails(2, "plain HTTP only");

    run_as(&broker, "admin", "send t secure --ca-cert ours.pem").ok();
    run_as(&broker, "admin", "backup copy --ca-cert ours.pem").ok();
    let mut recv = broker.command("recv t --wait 0s --token", &[&format!("consume{SECRET}")]);
    assert_eq!(finish(recv.env("LATERQ_CA_CERT", "ours.pem"), b"").ok(), "secure\n");

    broker.url = broker.url.replace("https", "http");
    run_as(&broker, "admin", "send t").fails(5, "https://");
}

#[test]
fn a_self_signed_certificate_needs_the_right_name_and_kind() {
    let mut as_authority = for_loopback();
    as_authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let misnamed = CertificateParams::new(["laterq.invalid".to_owned()]).unwrap();
    let cases =
        [(for_loopback(), 0, ""), (as_authority, 6, "CA:FALSE"), (misnamed, 6, "not valid for")];
    for (params, code, saying) in cases {
        let key = KeyPair::generate().unwrap();
        let certificate = params.self_signed(&key).unwrap();
        let broker = with_tls(tempfile::tempdir().unwrap(), &certificate.pem(), &key);
        run_as(&broker, "admin", "send t --ca-cert cert.pem").fails(code, saying);
    }
}

/// Has a token for each role: `admin` on all topics, and the others on `t`.
fn guarded(folder: TempDir, flags: &[&str]) -> Broker {
    let tokens = ["publish", "consume", "read"].map(|role| {
        format!("[[tokens]]\ntoken = '{role}{SECRET}'\nroles = ['{role}']\ntopics = ['t']\n")
    });
    fs::write(folder.path().join("laterq.toml"), tokens.concat()).unwrap();
    let mut serve = serve_command(&folder.path().join("data"), "127.0.0.1:0");
    serve.args(["--config", "laterq.toml"]).args(flags).current_dir(&folder);
    // One shell may hold the variables of both ends.
    serve.env("LATERQ_TOKEN", format!("admin{SECRET}")).env("LATERQ_CA_CERT", "unused");
    let mut process = Process::start(&mut serve);
    Broker { url: process.url(), process, folder }
}

fn with_tls(folder: TempDir, certificate: &str, key: &KeyPair) -> Broker {
    fs::write(folder.path().join("cert.pem"), certificate).unwrap();
    fs::write(folder.path().join("key.pem"), key.serialize_pem()).unwrap();
    guarded(folder, &["--tls-cert", "cert.pem", "--tls-key", "key.pem"])
}

fn for_loopback() -> CertificateParams {
    CertificateParams::new(["127.0.0.1".to_owned()]).unwrap()
}

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn run_as(broker: &Broker, role: &str, words: &str) -> Finished {
    let mut command = broker.command(words, &[]);
    without_secret(finish(command.env("LATERQ_TOKEN", format!("{role}{SECRET}")), b""))
}

fn without_secret(finished: Finished) -> Finished {
    assert!(!format!("{finished:?}").contains(SECRET), "{finished:#?}");
    finished
}
