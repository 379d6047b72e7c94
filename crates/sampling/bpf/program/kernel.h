/* The little that the program needs of the kernel. The loader finds each field's place in the
 * running kernel's BTF, so these structs only have to get the names right. */
typedef unsigned int u32;
typedef unsigned long long u64;

#define SECTION(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
#define RELOCATED __attribute__((preserve_access_index))
#define PROPERTY(name, number) int (*name)[number]
#define MAP(name, kind, entries, Key, Value) \
    struct { PROPERTY(type, kind); PROPERTY(max_entries, entries); Key *key; Value *value; } name SECTION(".maps")

enum { HASH = 1, ARRAY_FOR_EACH_CPU = 6, LRU_HASH = 9, RING = 27 };
enum { IS_EXITING = 0x4, IS_KERNEL_THREAD = 0x200000 };

struct ns_common { u32 inum; } RELOCATED;
struct pid_namespace { struct ns_common ns; } RELOCATED;
struct pid { u32 level; struct upid { int nr; struct pid_namespace *ns; } RELOCATED numbers[1]; } RELOCATED;
struct mm_struct { unsigned long mmap_base, start_code, end_code; } RELOCATED;
struct task_struct {
    u32 __state, flags;
    int pid, tgid;
    char comm[16];
    struct pid *thread_pid;
    struct task_struct *group_leader;
    struct mm_struct *mm;
} RELOCATED;

static void *(*const look_up)(void *map, const void *key) = (void *)1;
static long (*const store)(void *map, const void *key, const void *value, u64 flags) = (void *)2;
static long (*const forget)(void *map, const void *key) = (void *)3;
static u64 (*const now_ns)(void) = (void *)5;
static long (*const read_user)(void *to, u32 size, u64 from) = (void *)112;
static long (*const read_kernel)(void *to, u32 size, const void *from) = (void *)113;
static void *(*const reserve)(void *ring, u64 size, u64 flags) = (void *)131;
static void (*const submit)(void *record, u64 flags) = (void *)132;
static struct task_struct *(*const current_task)(void) = (void *)158;
static u64 *(*const user_registers)(struct task_struct *task) = (void *)175;

#define READ(place) ({ __typeof__(place) value; read_kernel(&value, sizeof value, &(place)); value; })
