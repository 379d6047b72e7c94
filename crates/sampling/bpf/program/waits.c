/* Sums each thread's time off the CPU, by its stack and by what woke it. src/maps.rs reads these structs. */
#include "kernel.h"

/* The kernel lends the helpers that read memory only to programs that the GPL is also offered for. */
char terms[] SECTION("license") = "Dual MIT/GPL";

enum { CHUNK = 512, HASHED_CHUNKS = 3, COPIED_CHUNKS = 17, DEEPEST_NAMESPACE = 8 };
enum { BY_NOTHING, BY_THREAD, BY_TIMER, BY_NETWORK, BY_DISK, BY_INTERRUPT };

struct who { u32 pid, tid; char name[16]; };
struct thread { u64 off_ns, woken_ns, stack, waker_kind, is_blocked; struct who self, waker; };
struct key { u64 stack; u32 period, tid, waker_kind, waker_tid; };
struct sum { u64 count, blocked_ns, queued_ns, last_ns; struct who self, waker; };
struct stack { u64 key, time_ns; struct who self; u64 registers[4], length; char bytes[COPIED_CHUNKS * CHUNK]; };
struct cpu { u64 in_interrupt[2], lost, words[HASHED_CHUNKS * CHUNK / 8]; };

MAP(threads, HASH, 16384, u32, struct thread);
MAP(sums, HASH, 32768, struct key, struct sum);
MAP(known_stacks, LRU_HASH, 16384, u64, u32);
MAP(cpus, ARRAY_FOR_EACH_CPU, 1, u32, struct cpu);
struct { PROPERTY(type, RING); PROPERTY(max_entries, 4 << 20); } stacks SECTION(".maps");

/* Set by the loader. The places are of the instruction, stack and frame pointers and the link register. */
const volatile u32 register_places[4];
const volatile u32 pid_namespace, own_pid, watches_all, watches_children, period_bits;

INLINE struct cpu *this_cpu(void) {
    u32 first = 0;
    return look_up(&cpus, &first);
}

INLINE void count_loss(long failure) {
    struct cpu *cpu = failure ? this_cpu() : 0;
    if (cpu) cpu->lost++;
}

/* As the loader's PID namespace numbers it, and 0 outside that. */
INLINE u32 tid_of(struct task_struct *task) {
    if (!pid_namespace) return READ(task->pid);
    struct pid *pid = READ(task->thread_pid);
    u32 deepest = READ(pid->level);
    for (u32 level = 1; level <= DEEPEST_NAMESPACE && level <= deepest; level++) {
        struct upid *number = (void *)pid->numbers + level * __builtin_preserve_type_info(*(struct upid *)0, 1);
        struct pid_namespace *space = READ(number->ns);
        if (READ(space->ns.inum) == pid_namespace) return READ(number->nr);
    }
    return 0;
}

INLINE void identify(struct who *who, struct task_struct *task) {
    who->tid = tid_of(task);
    who->pid = pid_namespace ? tid_of(READ(task->group_leader)) : READ(task->tgid);
    read_kernel(who->name, sizeof who->name, &task->comm);
}

INLINE u64 mix(u64 hash, u64 word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

INLINE void send_stack(u64 key, struct who *self, u64 *registers) {
    struct stack *stack = reserve(&stacks, sizeof *stack, 0);
    if (!stack) return;
    stack->key = key, stack->time_ns = now_ns(), stack->self = *self;
    __builtin_memcpy(stack->registers, registers, sizeof stack->registers);
    /* In aligned pieces, since a read that passes the stack's end gives nothing. */
    u64 length = 0, start = registers[1] & -CHUNK;
    while (length < sizeof stack->bytes && !read_user(stack->bytes + length, CHUNK, start + length)) length += CHUNK;
    stack->length = length;
    submit(stack, 0);
    u32 yes = 1;
    store(&known_stacks, &key, &yes, 0);
}

/* Most code has no frame pointers, so the kernel cannot unwind it. Instead, a stack is known by its
 * depth and by the words near its top that point into the program or its libraries. The first of
 * each kind is copied out, to be unwound by its tables. */
INLINE u64 stack_key(struct task_struct *task, struct who *self) {
    struct cpu *cpu = this_cpu();
    if (!cpu) return 0;
    u64 registers[4], *saved = user_registers(task);
    for (int index = 0; index < 4; index++) read_kernel(&registers[index], 8, saved + (register_places[index] & 63));
    u64 ip = registers[0], top = registers[1], key = mix(mix(self->pid, ip), top);

    struct mm_struct *space = task->mm;
    u64 program = space->start_code, program_size = space->end_code - program;
    /* The libraries of the start lie just below mmap_base, with the C library among the lowest. */
    u64 libraries = ip - (1 << 20), libraries_size = space->mmap_base - libraries;
    if (libraries_size >> 32) libraries_size = 0;
    for (int chunk = 0; chunk < HASHED_CHUNKS; chunk++)
        read_user(cpu->words + chunk * CHUNK / 8, CHUNK, (top & -CHUNK) + chunk * CHUNK);
    u64 *words = cpu->words + (top & (CHUNK - 1)) / 8;
    for (int index = 0; index < (HASHED_CHUNKS - 1) * CHUNK / 8; index++) {
        u64 word = words[index];
        int is_in_library = word - libraries < libraries_size && word - top + (1 << 16) > 1 << 20;
        if (word - program < program_size || is_in_library) key = mix(key + index, word);
    }
    /* On arm64, a leaf's caller is not on the stack. The top bit marks the loader's own keys. */
    key = mix(key, register_places[3] ? registers[3] : 0) >> 1 | 1;
    if (!look_up(&known_stacks, &key)) send_stack(key, self, registers);
    return key;
}

INLINE void leave(struct task_struct *task, int is_preempted, u64 time_ns) {
    u32 tid = tid_of(task);
    if (!tid || task->flags & (IS_EXITING | IS_KERNEL_THREAD)) return;
    struct thread *thread = look_up(&threads, &tid);
    if (!thread && watches_all) {
        struct thread fresh = {};
        identify(&fresh.self, task);
        if (fresh.self.pid != own_pid) count_loss(store(&threads, &tid, &fresh, 0));
        thread = look_up(&threads, &tid);
    }
    if (!thread) return;
    identify(&thread->self, task);
    int is_blocked = !is_preempted && task->__state;
    thread->off_ns = time_ns, thread->is_blocked = is_blocked;
    thread->stack = is_blocked ? stack_key(task, &thread->self) : 0;
}

INLINE void enter(struct task_struct *task, u64 time_ns) {
    u32 tid = tid_of(task);
    struct thread *thread = look_up(&threads, &tid);
    if (!thread) return;
    u64 off_ns = thread->off_ns, woken_ns = thread->woken_ns;
    if (off_ns && off_ns <= time_ns) {
        /* Another CPU may begin to wake it before it has left. */
        if (woken_ns > time_ns || !woken_ns) woken_ns = time_ns;
        if (woken_ns < off_ns || !thread->is_blocked) woken_ns = off_ns;
        struct key key = {thread->stack, time_ns >> period_bits, tid};
        if (thread->is_blocked) key.waker_kind = thread->waker_kind;
        if (key.waker_kind == BY_THREAD) key.waker_tid = thread->waker.tid;
        struct sum *sum = look_up(&sums, &key);
        if (!sum) {
            struct sum fresh = {.self = thread->self, .waker = thread->waker};
            count_loss(store(&sums, &key, &fresh, 0));
            sum = look_up(&sums, &key);
        }
        if (sum) sum->count++, sum->blocked_ns += woken_ns - off_ns, sum->queued_ns += time_ns - woken_ns, sum->last_ns = time_ns;
    }
    thread->off_ns = thread->woken_ns = thread->waker_kind = 0;
}

SECTION("raw_tp/sched_switch") int sched_switch(u64 *arguments) {
    u64 time_ns = now_ns();
    leave(current_task(), arguments[0] & 0xff, time_ns);
    enter((void *)arguments[2], time_ns);
    return 0;
}

SECTION("raw_tp/sched_waking") int sched_waking(u64 *arguments) {
    u32 tid = tid_of((void *)arguments[0]);
    struct thread *thread = look_up(&threads, &tid);
    struct cpu *cpu = thread ? this_cpu() : 0;
    if (!cpu) return 0;
    /* An interrupt borrows whichever thread is running, which has nothing to do with it. */
    struct task_struct *waker = current_task();
    thread->waker_kind = cpu->in_interrupt[0] ?: cpu->in_interrupt[1] ?: waker->pid ? BY_THREAD : BY_INTERRUPT;
    thread->woken_ns = now_ns();
    identify(&thread->waker, waker);
    return 0;
}

SECTION("raw_tp/sched_process_fork") int sched_process_fork(u64 *arguments) {
    u32 parent = tid_of((void *)arguments[0]);
    if (!watches_all && !(watches_children && look_up(&threads, &parent))) return 0;
    struct task_struct *child = (void *)arguments[1];
    struct thread fresh = {.off_ns = now_ns()};
    identify(&fresh.self, child);
    if (fresh.self.tid && !(READ(child->flags) & IS_KERNEL_THREAD)) count_loss(store(&threads, &fresh.self.tid, &fresh, 0));
    return 0;
}

SECTION("raw_tp/sched_process_exit") int sched_process_exit(u64 *arguments) {
    u32 tid = tid_of((void *)arguments[0]);
    forget(&threads, &tid);
    return 0;
}

INLINE int note_interrupt(int is_soft, u64 kind) {
    struct cpu *cpu = this_cpu();
    if (cpu) cpu->in_interrupt[is_soft] = kind;
    return 0;
}

SECTION("raw_tp/hrtimer_expire_entry") int hrtimer_expire_entry(void *_) { return note_interrupt(0, BY_TIMER); }
SECTION("raw_tp/hrtimer_expire_exit") int hrtimer_expire_exit(void *_) { return note_interrupt(0, 0); }
SECTION("raw_tp/irq_handler_entry") int irq_handler_entry(void *_) { return note_interrupt(0, BY_INTERRUPT); }
SECTION("raw_tp/irq_handler_exit") int irq_handler_exit(void *_) { return note_interrupt(0, 0); }
SECTION("raw_tp/softirq_exit") int softirq_exit(void *_) { return note_interrupt(1, 0); }

SECTION("raw_tp/softirq_entry") int softirq_entry(u64 *arguments) {
    enum { TIMER = 1, SEND, RECEIVE, BLOCK };
    u32 which = arguments[0];
    return note_interrupt(1, which == TIMER ? BY_TIMER : which == SEND || which == RECEIVE ? BY_NETWORK : which == BLOCK ? BY_DISK : BY_INTERRUPT);
}
