//! The thresholds and weights that turn what was measured into a verdict, each with its reason.
//!
//! Facts of a CPU belong in `CoreModel`, and counts of samples in `significance`. How a size or a speed is estimated, and how
//! far a search goes, stand beside that code. `cargo bench --bench policy` moves each value here, and lists the verdicts that flip.

/// A value is moved by a part of its distance from 0, or from the origin that follows `from`.
macro_rules! policy {
    ($($(#[$reason:meta])+ $name:ident = $value:literal $(, from $origin:literal)?;)*) => {
        #[derive(Clone, Debug)]
        pub struct Policy { $($(#[$reason])+ pub $name: f64,)* }

        impl Policy {
            pub const USUAL: Self = Self { $($name: $value,)* };
            pub const NAMES: &[&str] = &[$(stringify!($name),)*];

            /// Multiplies each value's distance from its origin by the factor for its name.
            pub fn moved(&self, factor: impl Fn(&str) -> f64) -> Self {
                let moved = |name, value: f64, origin: f64| origin + (value - origin) * factor(name);
                Self { $($name: moved(stringify!($name), self.$name, 0.0 $(+ $origin)?),)* }
            }
        }
    };
}

policy! {
    // The verdict among the findings.
    /// A briefer run is mostly start-up, and gets no verdict.
    shortest_seconds = 0.06;
    /// Below this, start-up may still be a large part of the run.
    brief_seconds = 0.24;
    /// A smaller share is within the noise of the samples, and is not reported.
    smallest_finding = 0.01;
    /// A server that spends less than this on anything else is just idle.
    worth_reporting = 0.02;
    /// Computing is what a program is for, so a loss of this part of its size is the verdict instead.
    loss_against_work = 0.8, from 1.0;
    /// A smaller loss suffices in a server, where requests queue behind it, and beside work that was not sampled
    /// or is spread thinly.
    lesser_loss_against_work = 0.45;
    /// A cause or a loop with this share of the time is worth a word, though it is not the verdict.
    notable_share = 0.1;
    /// A cause with this share can be the story of the run. A verdict with less has low confidence.
    large_share = 0.3;

    // Confidence.
    /// With less of the time, removing the cause would leave most of the run as it is.
    clear_share = 0.5;
    /// A rival that is nearer than this factor may lead in the next run.
    clear_lead = 1.5, from 1.0;
    /// With a lead below this factor and unsure evidence, the verdict is little better than a guess.
    narrow_lead = 1.2, from 1.0;
    /// Evidence speaks for a verdict or a function if it covers this part of its time, and allows no other reading.
    sure_part = 0.75, from 1.0;
    /// Computing has high confidence only if this part of its samples shows the core at work.
    shown_work = 0.6;
    /// Less time than this is taken from most guests, and changes no share visibly.
    notable_steal = 0.05;
    /// With more stolen time, threads wait for each other when they otherwise would not.
    heavy_steal = 0.1;
    /// With less of a CPU to spare, a round of ptrace holds one thread up, and others are found waiting for it.
    spare_cpu = 0.4;

    // Whether memory is the limit.
    /// If waits come first, this part of the samples in memory stalls still makes memory the next limit.
    hidden_memory = 0.25;
    /// With more of the samples on accesses that could not be judged, memory is not ruled out.
    blind_part = 0.4;
    /// Sizes from samples are rough, so data must be this many times the core's own cache to count as missing it.
    beyond_cache = 1.5, from 1.0;
    /// With this many times the core's own cache, most accesses miss however the size was misjudged.
    far_beyond_cache = 4.0;
    /// Rates from samples are good to about a fifth, and no ordinary loop gets quite what a benchmark does.
    used_up = 0.75, from 1.0;
    /// A rate of this many times memory's limit means that the caches serve a part of it.
    beyond_belief = 1.5, from 1.0;
    /// With two nodes, memory that one thread touched first is remote for half of the threads.
    notably_remote = 0.35;

    // Loops that stream.
    /// Any memory delivers this many GB/s to one thread without being noticed.
    slow_stream = 1.0;
    /// From this many GB/s a thread, a loop that could run faster is being held back by memory.
    fast_stream = 5.0;
    /// No core pulls in more GB/s, so a faster walk is skipping most of what it passes.
    fastest_stream = 100.0;
    /// A loop within this factor of its best time from the first-level cache is not waiting for data.
    best_time_margin = 1.3, from 1.0;
    /// A miss also delays the instructions around it, so its cost is this many times the samples that prove it.
    stall_spread = 1.5, from 1.0;
    /// Walks that stay within this part of the core's own cache of each other fetch for each other.
    stencil_reach = 0.25;
    /// Prefetchers follow strides of up to this many cache lines.
    longest_streamed_lines = 8.0;

    // Scattered accesses.
    /// An access with this share of the samples is judged on its own addresses.
    hot_site = 0.02;
    /// If a smaller part of its addresses seems far, that is the noise of the sizes.
    few_far = 0.15;
    /// If a larger part seems far, the rest are taken to be so too.
    mostly_far = 0.65, from 1.0;
    /// In a flat profile, a far address is as likely an object that was fetched a moment ago.
    seldom_used_misses = 0.5;
    /// A miss draws at least this part of the samples around it. One with less is charged in proportion, and one with
    /// twice as much is sure.
    standing_out = 0.15;
    /// A strided loop with fewer iterations works on a tile, which stays in the cache.
    longest_tile = 160.0;
    /// A run of fewer bytes is a row of such a tile.
    longest_tile_row = 2048.0;
    /// Of the samples on short runs at scattered places, this part waits for the first line of each.
    tile_misses = 0.25;
    /// Of those on long runs this part does, since the prefetcher starts afresh for each.
    row_misses = 0.8, from 1.0;
    /// A loop must take this many times the cycles of its instructions before the rest is called a stall.
    slack_margin = 1.5, from 1.0;
    /// A stride that reaches no more than this part of a cache's sets crowds them.
    few_sets = 0.13;

    // Sharing.
    /// Samples are milliseconds apart, so touches within this time count as meeting on a line.
    same_time_ms = 20.0;
    /// A shared line is met by other threads at least this often against its own. Two equal sharers give 1.
    /// Sharing is true if the same holds for the very bytes.
    foreign_meetings = 0.3;

    // Branches and the front end.
    /// Samples fall unevenly even on predicted code, so the start of an arm must have this many times its due.
    head_unevenness = 1.3, from 1.0;
    /// Against predictable input, the whole cost was about this many times the samples on the starts of arms.
    whole_mispredict_cost = 1.8, from 1.0;
    /// A function with a smaller part of its samples on such starts has only those charged.
    telling_heads = 0.1;
    /// Some of a function's time is always its own work.
    most_mispredicted = 0.9, from 1.0;
    /// A branch goes both ways if its other arms have this part of the samples of one arm.
    other_way = 0.1667;
    /// A loop that has less than this part of a misprediction to spare in an iteration mispredicts nothing often.
    brisk_slack = 0.2;
    /// With this part to spare, a loop that has nothing else to wait for does mispredict.
    telling_slack = 0.5;
    /// A predicted call and its return take about this many cycles.
    call_cycles = 4.0;
    /// Sizes are noisy and the second-level cache keeps up for a while, so code is cold at this many times the first.
    cold_code = 4.0;
    /// With the pipeline empty even a load that hits is felt in full, so this part of such samples is the front end.
    cold_loads = 0.4;

    // The core's own work, and the kernel's.
    /// The model of a loop knows no ports or vector widths, so its instructions explain up to this many times its time.
    explained_slowness = 3.0, from 1.0;
    /// Microcode for a denormal number takes over a hundred cycles, and shows even if only some values are such.
    assist_cycles = 60.0;
    /// No other stall on cached data makes a loop this many times slower than its instructions.
    assist_slowdown = 10.0;
    /// Unoptimized code keeps every variable in its frame, so at least this part of its instructions goes there.
    unoptimized_stack_share = 0.2;
    /// A loop with fewer iterations spends too much on starting and ending to gain from vectors.
    fewest_vector_trips = 32.0;
    /// From this many faults a second, mapping and unmapping memory are part of their cost.
    churning_faults = 500.0;
    /// With more faults for each page that it had at once, a program gives pages back and takes them again.
    refaulting = 1.5, from 1.0;
    /// A fault on a small page costs at most this much, with its later unmapping, in a virtual machine.
    small_fault_us = 6.0;
    /// Faulting a page in takes about this many times as long as copying it.
    fault_to_copy = 3.0;
    /// A fault on a small page usually costs no more than this.
    usual_fault_us = 2.5;
    /// From this size, the time of a read or a write goes to its data, and not to the call.
    large_call_bytes = 65536.0;
    /// A huge page has 2 MB to clear, which the host may first have to provide.
    huge_fault_us = 3000.0;
    /// Threads that fault more densely than this can do little but start and end.
    start_up_fault_gap_us = 30.0;
    /// Brief threads are represented if there is a sample for this much of their time.
    typical_gap_ms = 4.0;
    /// Less unseen time than this share of the run is the rounding of the kernel's accounts.
    unseen_share = 0.03;

    // Who is in the team, and whether it serves requests.
    /// What a thread, a loop or a loss does for more than this part of its time is taken for its nature.
    mostly = 0.5;
    /// A team that is wider for less than this part of the run was only starting or ending threads.
    brief_peak = 0.01;
    /// A thread that runs another's code is a worker with this part of the busiest thread's work.
    least_alike_worker = 0.015;
    /// With this part it is a worker whatever it runs.
    least_worker = 0.15;
    /// A thread runs the same code as others if this part of its work is in loops that they run too.
    shared_code = 0.4;
    /// A thread with this part of its work in generated code runs a virtual machine's program, and spends the rest in
    /// the machine's own library.
    least_generated = 0.005;
    /// A thread that is parked or listens for this part of its life is there to take work.
    awaits_work = 0.1;
    /// A thread that sleeps for this part of its life, and takes no work, keeps time for the others.
    paces = 0.3;
    /// A thread or a state that lasts for this share of the run is no passing one.
    lasting = 0.2;
    /// In a server, the threads that wait for requests do at least this part of the work.
    handled = 0.3;
    /// Threads that together keep fewer CPUs busy do no more than one would.
    one_thread = 1.15, from 1.0;
    /// A thread that does this part of the work of a moment is working alone.
    alone = 0.85, from 1.0;
    /// A semaphore is a lock if exactly one thread is past it in this part of the looks.
    guarded = 0.6;

    // The critical path.
    /// Looks catch a peer's waits only roughly, so it explains a wait of up to this many times the time that it is occupied.
    explained_wait = 1.5, from 1.0;
    /// A thread often sleeps to pass the time. So as the reason for another's wait, sleeping has this weight against work.
    idle_sleeper = 0.4;

    // Dividing a moment.
    /// A moment is long enough to hold a few looks at each thread, and short enough to tell phases apart.
    moment_ms = 40.0;
    /// A server's brief waits are seen in only a few looks, which must be pooled.
    server_moment_ms = 2000.0;
    /// A smaller part of anything is noise, such as that of the kernel's late accounting, and is passed over.
    negligible = 0.05;
    /// Serial code has company in at most this part of its samples, at its start and end.
    serial_company = 0.00667;
    /// With this part of the demand queued, threads that spin are waiting for one that has no CPU.
    badly_starved = 0.4;
    /// With this many runnable threads for each CPU, the program starves itself.
    overcommitted = 1.2, from 1.0;
    /// Barriers that come so often that the runtime's code has this part of the idle time are slow in themselves.
    brief_regions = 0.04;

    // Counters, and logs of them.
    /// Counters are of all user code, on one type of core. They say little unless this part of it is work there.
    counted_work = 0.8, from 1.0;
    /// Counters overrule samples, and a log names its cause, from this share of the cycles.
    decisive = 0.5;
    /// A unit, the page table or other cores' caches are the detail if they have this part of the cycles.
    dominant = 0.4;
    /// With fewer lines from beyond L2 in a thousand instructions, loads wait only for the core's own caches.
    cached_mpki = 0.3;
    /// With more, stalls on L2 hits are waits for prefetches that are still on their way.
    streaming_mpki = 5.0;
    /// Slots lost beyond this many times the cost of the mispredictions went to other flushes.
    most_wasted = 3.0;
    /// An estimate needs some ten turns on the counters.
    fewest_counted_seconds = 0.04;
    /// A loss of this share is a log's verdict even if the rest is unknown.
    telling_loss = 0.35;
    /// A front-side bus that is busier than this makes requests queue.
    saturated_bus = 0.6;
    /// With fewer instructions a cycle the cores mostly stall.
    stalled_ipc = 0.7;
    /// With more they rarely do.
    flowing_ipc = 2.0;
    /// A log's kernel time is page faults if they explain it at this cost each.
    log_fault_us = 4.0;

    // Scaling and ranks.
    /// From this efficiency a program scales well.
    scales_well = 0.9, from 1.0;
    /// From this one it does, unless it has a notable flaw of its own.
    scales_fairly = 0.8, from 1.0;
    /// A flaw is notable if it costs this part of the ideal speed-up.
    notable_flaw = 0.12;
    /// A speed-up with a larger standard error cannot have high confidence. With twice this, a small loss gets no verdict.
    steady_speedup = 0.04;
    /// More threads pay if each doubling makes the program this many times as fast.
    paying = 1.2, from 1.0;
    /// A program that gains less than this factor, in speed and in busy CPUs, ignores the thread count.
    responds = 1.15, from 1.0;
    /// Rates from samples and from `machine --measure` are too rough to show a smaller factor of extra work or slowness.
    more_work = 1.25, from 1.0;
    /// An outlier's work differs from the median rank's by a notable share of the run, and by this many median deviations.
    outlying_deviations = 5.0;
}
