//! Both halves of a job, with this machine's shells for the node and a seeded link that breaks.

use std::{
    cell::{Cell, RefCell},
    fs,
    process::Stdio,
};

use rand::{Rng, RngCore, SeedableRng, rngs::StdRng};
use tempfile::TempDir;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};

use super::*;

/// A stand-in for a node: a local shell, behind a link that breaks after a random number of bytes.
struct Local {
    shell: Vec<&'static str>,
    place: Place,
    folder: TempDir,
    /// A connection carries up to this much each way; with `None` it never breaks.
    most: Option<u64>,
    /// After the start, the client's calls take this long to begin to arrive.
    stall: Duration,
    dice: RefCell<StdRng>,
    breaks: Cell<u32>,
}

impl Local {
    fn new(shell: &'static str, seed: u64, most: Option<u64>) -> Self {
        let folder = TempDir::new().unwrap();
        let place = Place { folders: format!("/proc/none {}", folder.path().display()).leak(), oom_counters: "" };
        let dice = StdRng::seed_from_u64(seed).into();
        Self {
            shell: shell.split(' ').collect(),
            place,
            folder,
            most,
            stall: Duration::ZERO,
            dice,
            breaks: Cell::new(0),
        }
    }

    /// `sh`, and whichever other shells are installed.
    fn each(seed: u64, most: Option<u64>) -> impl Iterator<Item = Self> {
        let is_here = |shell: &&str| which::which(shell.split(' ').next().unwrap()).is_ok();
        ["sh", "bash --posix", "busybox sh"].into_iter().filter(is_here).map(move |it| Self::new(it, seed, most))
    }

    async fn run(&self, command: &Command, input: &[u8], flow: Flow) -> (Ending, Vec<u8>, String) {
        let (mut input, mut stdout, mut stderr) = (input, Vec::new(), Vec::new());
        let mut streams = Streams { stdin: Some(&mut input), stdout: &mut stdout, stderr: &mut stderr };
        let ending = run(self, command, &mut streams, flow).await.unwrap();
        (ending, stdout, String::from_utf8(stderr).unwrap())
    }

    async fn script(&self, script: &str) -> (Ending, String) {
        let (ending, stdout, _) = self.run(&Command::script(script, &[]), b"", Flow::Live).await;
        (ending, String::from_utf8(stdout).unwrap())
    }
}

impl Machine for Local {
    fn place(&self) -> &Place {
        &self.place
    }

    fn patience(&self) -> Duration {
        Duration::ZERO
    }

    async fn connect(&self, command: &[String], streams: Streams<'_>) -> Result<u8> {
        // Whoever runs the tests in the background has them ignore SIGINT.
        let mut shell = tokio::process::Command::new("env");
        shell.args(["--default-signal", "own.name=it's\nodd"]).args(&self.shell).args(&command[1..]).process_group(0);
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (mut stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        let [up, down] = [(); 2].map(|()| {
            let mut dice = self.dice.borrow_mut();
            // Many breaks come in the first few bytes, around the start.
            self.most.map_or(u64::MAX, |most| dice.random_range(0..most) >> (9 * dice.random_range(0..3)))
        });
        let (mut calls, mut answers) = (streams.stdin.unwrap().take(up), stdout.take(down));
        let send = async {
            if !self.stall.is_zero() {
                let mut start = Vec::new();
                while !start.ends_with(format!("np_attach {0} {0}\n", wire::ZERO).as_bytes()) {
                    calls.read_buf(&mut start).await?;
                }
                stdin.write_all(&start).await?;
                tokio::time::sleep(self.stall).await;
            }
            io::copy(&mut calls, &mut stdin).await
        };
        tokio::select! {
            _ = send => {}
            _ = io::copy(&mut answers, streams.stdout) => {}
        }
        // As the API server does, it calls every end a success.
        Ok(0)
    }

    fn is_back(&self) {}

    async fn recover(&self, cause: anyhow::Error, _: Instant, _: bool) -> Result<()> {
        self.breaks.set(self.breaks.get() + 1);
        assert!(self.breaks.get() < 2000, "{cause}");
        Ok(())
    }
}

fn exited(code: u8) -> Ending {
    Ending::Exited { code, ran_out_of_memory: false, left_running: false }
}

#[tokio::test]
async fn a_job_runs_once_and_loses_no_byte_however_its_link_breaks() {
    let mut breaks = 0;
    for seed in 0..6 {
        for node in Local::each(seed, Some(5 << 20)) {
            let mut input = vec![0; node.dice.borrow_mut().random_range(0..7 << 20)];
            node.dice.borrow_mut().fill_bytes(&mut input);
            let log = node.folder.path().join("runs");
            let command = Command::script(r#"echo ran >>"$1"; cat; seq 3 >&2; exit 3"#, &[log.to_str().unwrap()]);
            let (ending, stdout, stderr) =
                node.run(&command, &input, [Flow::Live, Flow::Bulk][usize::from(seed > 2)]).await;
            assert_eq!((ending, stderr.as_str()), (exited(3), "1\n2\n3\n"), "seed {seed}, {:?}", node.shell);
            assert!(stdout == input, "seed {seed}, {:?}: {} of {} bytes", node.shell, stdout.len(), input.len());
            assert_eq!(fs::read_to_string(log).unwrap(), "ran\n");
            breaks += node.breaks.get();
        }
    }
    assert!(breaks > 30, "only {breaks} breaks");
}

#[tokio::test]
async fn any_text_stays_text() {
    let text: String = (1..0x500).filter_map(char::from_u32).chain("'\"$(x) `y` \\\n\n".chars()).collect();
    let script = r#"printf %s "$1" "$PLAIN" "$SECRET" "$PWD""#;
    let command = Command {
        variables: vec![("PLAIN".into(), text.clone())],
        secrets: vec![("SECRET".into(), text.clone())],
        folder: Some("/proc".into()),
        ..Command::script(script, &[&text])
    };
    let odd =
        Command { variables: vec![("a.b".into(), "c d".into()), ("UID".into(), "7".into())], ..Command::of(["env"]) };
    for node in Local::each(0, None) {
        let (ending, stdout, stderr) = node.run(&command, b"", Flow::Live).await;
        assert_eq!(
            (ending, String::from_utf8_lossy(&stdout)),
            (exited(0), (text.repeat(3) + "/proc").into()),
            "{stderr}"
        );
        let variables = String::from_utf8(node.run(&odd, b"", Flow::Live).await.1).unwrap();
        assert!(
            ["a.b=c d\n", "UID=7\n", "own.name=it's\nodd\n"].iter().all(|it| variables.contains(it)),
            "{:?}",
            node.shell
        );
        assert!(!variables.contains("\nnp_"));
    }
}

#[tokio::test]
async fn a_command_has_its_own_signals_and_leaves_nothing_behind() {
    for node in Local::each(0, None) {
        assert_eq!(node.script("trap 'exit 7' INT; kill -INT $$; sleep 5").await.0, exited(7));
        assert_eq!(node.script("kill -TERM $$").await.0, exited(143));
        assert_eq!(node.script("cat /dev/stdin; echo hi >/dev/stdout").await, (exited(0), "hi\n".into()));
        assert_eq!(node.run(&Command::of(["no-such-program"]), b"", Flow::Live).await.0, exited(127));
        assert_eq!(node.run(&Command::of(["true"]), &vec![0; 9 << 20], Flow::Live).await.0, exited(0));
        let emptied = async {
            while fs::read_dir(&node.folder).unwrap().count() > 0 {
                tokio::time::sleep(TICK).await;
            }
        };
        tokio::time::timeout(Duration::from_mins(2), emptied).await.expect("every job's folder is removed");
        assert_eq!(node.script("trap '' TERM; kill 0; echo still here").await, (exited(0), "still here\n".into()));
    }
}

const TICK: Duration = Duration::from_millis(20);

#[tokio::test]
async fn what_is_left_in_the_background_may_finish_its_output_but_is_not_waited_for() {
    let node = Local::new("sh", 0, None);
    let script = "(while [ -e /proc/$$ ]; do :; done; echo late; sleep 20) & echo early; exit 3";
    let cut = Ending::Exited { code: 3, ran_out_of_memory: false, left_running: true };
    assert_eq!(node.script(script).await, (cut, "early\nlate\n".into()));
}

#[tokio::test]
async fn a_stalled_link_takes_no_time_from_what_is_left_in_the_background() {
    let node = Local { stall: Duration::from_secs(3), ..Local::new("sh", 0, None) };
    let (ending, output) =
        node.script("(seq 600 | while read -r n; do printf '%1000s\\n' $n; sleep 0.001; done) & exit 0").await;
    assert_eq!((ending, output.lines().count()), (exited(0), 600));
}

#[tokio::test]
async fn a_job_whose_keeping_is_destroyed_is_lost_and_never_a_success() {
    let node = Local::new("sh", 0, None);
    let kill = |part| format!("kill -9 $(cat {}/.nodepool-job-*/{part}.pid)", node.folder.path().display());
    for script in [format!("sleep 0.2; {}; echo x", kill("o")), kill("exited")] {
        assert_eq!(node.script(&script).await.0, Ending::Lost, "{script}");
        while fs::read_dir(&node.folder).unwrap().count() > 0 {
            tokio::time::sleep(TICK).await;
        }
    }
}

#[tokio::test]
async fn a_job_waits_for_a_slow_reader_within_its_ring() {
    let node = Local::new("sh", 0, None);
    let (mut reader, mut stdout) = io::duplex(1024);
    let write = async {
        let mut streams = Streams { stdin: None, stdout: &mut stdout, stderr: &mut io::sink() };
        let ending = run(&node, &Command::script("head -c 30000000 /dev/zero", &[]), &mut streams, Flow::Live).await;
        stdout.shutdown().await.unwrap();
        ending.unwrap()
    };
    let read = async {
        reader.read_u8().await.unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;
        let job = fs::read_dir(&node.folder).unwrap().next().unwrap().unwrap().path();
        let kept: u64 = fs::read_dir(job).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
        (kept, io::copy(&mut reader, &mut io::sink()).await.unwrap() + 1)
    };
    let (ending, (kept, count)) = tokio::join!(write, read);
    assert_eq!((ending, count), (exited(0), 30_000_000));
    assert!(kept < 5 << 20, "{kept} bytes were kept");
}

#[tokio::test]
async fn a_machine_with_nowhere_to_write_says_so_and_runs_nothing() {
    let node = Local { place: Place { folders: "/proc/none", oom_counters: "" }, ..Local::new("sh", 0, None) };
    assert_eq!(
        node.script("echo ran").await,
        (Ending::Unable("none of /proc/none can be written".into()), String::new())
    );
}

#[test]
fn a_mark_ends_a_stream_wherever_the_pieces_divide_it() {
    let text = b"output<mark>and more";
    for at in 0..text.len() {
        let mut written = Vec::new();
        let mut output = Output::new(&mut written);
        output.end_at("<mark>");
        output.take(text[..at].into());
        output.take(text[at..].into());
        assert!(output.has_ended());
        futures::FutureExt::now_or_never(output.flush()).unwrap().unwrap();
        assert_eq!(written, b"output");
    }
}
