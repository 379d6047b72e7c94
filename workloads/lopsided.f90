! The second half of one OpenMP loop has nearly all the work. Cured: a dynamic schedule.
program lopsided
  use omp_lib
  implicit none
  character(8) :: mode
  integer :: item, step
  real(8) :: total, x
  call get_command_argument(1, mode)
  call omp_set_schedule(merge(omp_sched_dynamic, omp_sched_static, mode == "cured"), 0)
  total = 0
  !$omp parallel do schedule(runtime) num_threads(2) private(x) reduction(+:total)
  do item = 1, 100
    x = item
    do step = 1, merge(200000, 10000000, item <= 50)
      x = x * 0.999d0 + 1
    end do
    total = total + x
  end do
  print *, total
end program
