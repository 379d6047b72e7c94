//! The containers of standard libraries, as debug information shows them.

/// A type that keeps its elements in one block.
pub struct Sequence {
    /// Its name begins with one of these.
    pub types: &'static [&'static str],
    /// The first pointer in a member of one of these names leads to the first element.
    pub start: &'static [&'static str],
    pub length: Length,
}

pub enum Length {
    /// A member of one of these names points past the last element.
    End(&'static [&'static str]),
    Count(&'static [&'static str]),
}

const SEQUENCES: &[Sequence] = &[
    Sequence { types: &["vector<"], start: &["_M_start", "__begin_"], length: Length::End(&["_M_finish", "__end_"]) },
    Sequence { types: &["basic_string<"], start: &["_M_p"], length: Length::Count(&["_M_string_length"]) },
    Sequence {
        types: &["basic_string_view<"],
        start: &["_M_str", "__data_"],
        length: Length::Count(&["_M_len", "__size_"]),
    },
    Sequence {
        types: &["span<"],
        start: &["_M_ptr", "__data_"],
        length: Length::Count(&["_M_extent_value", "__size_"]),
    },
    Sequence { types: &["valarray<"], start: &["_M_data"], length: Length::Count(&["_M_size"]) },
    Sequence { types: &["Vec<"], start: &["buf"], length: Length::Count(&["len"]) },
    Sequence {
        types: &["&[", "&mut [", "*const [", "*mut [", "&str", "alloc::boxed::Box<["],
        start: &["data_ptr"],
        length: Length::Count(&["length"]),
    },
    Sequence { types: &["[]", "string"], start: &["array", "str"], length: Length::Count(&["len"]) },
];

/// These keep their elements in nodes or buckets, which only their own code can find.
const LINKED: &[&str] = &[
    "map<",
    "multimap<",
    "set<",
    "multiset<",
    "unordered_",
    "list<",
    "forward_list<",
    "deque<",
    "HashMap<",
    "HashSet<",
    "BTreeMap<",
    "BTreeSet<",
    "LinkedList<",
    "VecDeque<",
];

/// The members of these have plain names, which no user writes all the same. The last three are Eigen's.
const WRAPPERS: &[&str] = &[
    "Arc<",
    "ArcInner<",
    "Rc<",
    "RcInner<",
    "RcBox<",
    "NonNull<",
    "Unique<",
    "UnsafeCell<",
    "Cell<",
    "RefCell<",
    "Mutex<",
    "RwLock<",
    "Atomic<",
    "AtomicU8",
    "AtomicU16",
    "AtomicU32",
    "AtomicU64",
    "AtomicUsize",
    "AtomicI8",
    "AtomicI16",
    "AtomicI32",
    "AtomicI64",
    "AtomicIsize",
    "AtomicBool",
    "AtomicPtr<",
    "sync/atomic.",
    "sync.Mutex",
    "PlainObjectBase<",
    "DenseStorage<",
    "MapBase<",
];

fn begins_as(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

pub fn sequence(type_name: &str) -> Option<&'static Sequence> {
    SEQUENCES.iter().find(|sequence| begins_as(type_name, sequence.types))
}

pub fn is_linked(type_name: &str) -> bool {
    begins_as(type_name, LINKED)
}

pub fn is_source_of_linked(file: &str) -> bool {
    [
        "hashtable",
        "hash_table",
        "stl_tree",
        "/__tree",
        "stl_list",
        "forward_list",
        "deque",
        "hashbrown",
        "/btree/",
        "linked_list",
    ]
    .iter()
    .any(|part| file.contains(part))
}

/// Whether a sequence allocates its own room.
pub fn is_owner(type_name: &str) -> bool {
    begins_as(type_name, &["vector<", "valarray<", "Vec<", "[]"])
}

pub fn is_wrapper(type_name: &str) -> bool {
    begins_as(type_name, WRAPPERS) || type_name == "String"
}

/// C and C++ keep such names for compilers and their libraries. Go's and GNU Fortran's begin with a sign.
pub fn is_reserved(name: &str) -> bool {
    let is_capital = |rest: &str| rest.starts_with(|next: char| next == '_' || next.is_uppercase());
    name.strip_prefix('_').is_some_and(is_capital)
        || name.starts_with(['.', '~', '<', '#'])
        || name.starts_with("_vptr")
}
