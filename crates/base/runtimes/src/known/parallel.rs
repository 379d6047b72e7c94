//! What programs use to run on several cores, on several machines, or on a GPU.

use crate::Kind::{Device, Library, Mpi, OpenMp};
use crate::{Advice, Runtime, When};

pub const OPENMP: Runtime = Runtime {
    locks: &[
        "GOMP_critical",
        "GOMP_atomic",
        "gomp_mutex_",
        "omp_set_lock",
        "omp_unset_lock",
        "omp_set_nest_lock",
        "kmpc_set_lock",
        "kmpc_unset_lock",
        "kmpc_critical",
        "kmpc_end_critical",
        "kmp_acquire_",
    ],
    barriers: &[
        "GOMP_barrier",
        "GOMP_loop_end",
        "gomp_barrier_",
        "gomp_team_barrier_",
        "kmpc_barrier",
        "kmp_barrier",
        "kmp_fork_barrier",
        "kmp_join_barrier",
    ],
    regions: &["GOMP_parallel", "kmpc_fork_call", "kmp_invoke_microtask"],
    outline_marks: &["._omp_fn.", ".omp_outlined", ".omp_task_entry", "..omp_par", ".DIR.OMP.", ".extracted"],
    thread_counts: &["OMP_NUM_THREADS"],
    advice: &[
        Advice::on(
            "locks",
            "move work out of the critical section, or replace it with a reduction or data for each thread.",
        ),
        Advice::on(
            "imbalance",
            "use schedule(guided), or schedule(dynamic, N) with chunks of a tenth of a millisecond or more, or split the work into smaller and more even pieces.",
        ),
    ],
    ..Runtime::new("OpenMP", OpenMp, &["libgomp", "libomp", "libiomp"])
};

pub const MPI: Runtime = Runtime {
    entry_points: &["PMPI_", "MPI_"],
    rank_variables: &[
        ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
        ["PMI_RANK", "PMI_SIZE"],
        ["PALS_RANKID", "PMI_SIZE"],
        ["PMIX_RANK", "SLURM_STEP_NUM_TASKS"],
        ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
    ],
    collectives: &[
        "MPI_Barrier",
        "MPI_Allreduce",
        "MPI_Allgather",
        "MPI_Alltoall",
        "MPI_Reduce_scatter",
        "MPI_Init",
        "MPI_Finalize",
    ],
    ..Runtime::new(
        "MPI",
        Mpi,
        &[
            "libmpi.",
            "libmpi_",
            "libmpich",
            "libmpifort",
            "libmpicxx",
            "libopen-pal",
            "libopen-rte",
            "libpmix",
            "libmca_common",
            "mca_",
        ],
    )
};

pub const BLAS: Runtime = Runtime {
    thread_counts: &["MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS"],
    advice: &[Advice {
        cause: Advice::ANY_CAUSE,
        when: When::HasThreadsInSeveralProcesses,
        text: "each process of the pool starts BLAS threads for every core, and they crowd each other out. Set OPENBLAS_NUM_THREADS=1 (for MKL, MKL_NUM_THREADS=1).",
    }],
    ..Runtime::new("BLAS", Library, &["libopenblas", "libscipy_openblas", "libmkl_", "libblis"])
};

const LAUNCH_LESS: &str = "the time goes to driving the device. Launch fewer and larger kernels: larger batches, fused operations, or CUDA graphs.";

/// CUDA's runtime is usually linked into the program.
pub const GPU: Runtime = Runtime {
    device_waits: &[
        "cuCtxSynchronize",
        "cuStreamSynchronize",
        "cuEventSynchronize",
        "cuMemcpyDtoH",
        "cudaDeviceSynchronize",
        "cudaStreamSynchronize",
        "cudaEventSynchronize",
        "cudaMemcpy$",
        "hipDeviceSynchronize",
        "hipStreamSynchronize",
        "hipEventSynchronize",
        "hipMemcpy$",
        "hsa_signal_wait",
        "clFinish$",
        "clWaitForEvents",
        "zeCommandQueueSynchronize",
        "zeEventHostSynchronize",
    ],
    is_often_linked_in: true,
    advice: &[Advice::on("compute", LAUNCH_LESS), Advice::on("syscalls", LAUNCH_LESS)],
    ..Runtime::new(
        "GPU",
        Device,
        &["libcuda.", "libcudart", "libamdhip", "libhsa-runtime", "libOpenCL", "libnvidia-opencl", "libze_"],
    )
};
