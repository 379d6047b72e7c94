! Regions and counters in Fortran.
!   gfortran -O2 -g $(pkg-config --variable=fortran_module stallscope) relax.f90 $(pkg-config --libs stallscope) -o relax
program relax
  use stallscope
  implicit none
  type(stallscope_counters) :: counters
  real(8), allocatable :: rod(:)
  real(8) :: value
  integer :: step

  if (.not. stallscope_open(counters, "task-clock,ipc")) error stop "a name is wrong"
  if (.not. stallscope_start(counters)) error stop "cannot start"
  allocate (rod(100000), source=0d0)
  rod(1) = 1
  do step = 1, 100
    call stallscope_region_begin("relax")
    rod(2:size(rod) - 1) = (rod(:size(rod) - 2) + rod(3:)) / 2
    call stallscope_region_end("relax")
  end do
  if (.not. stallscope_stop(counters)) error stop "cannot stop"

  if (stallscope_value(counters, "task-clock", value)) print '(a, f0.1, a)', "CPU time: ", value / 1e6, " ms"
  if (stallscope_value(counters, "ipc", value)) then
    print '(a, f0.2)', "ipc: ", value
  else
    print '(2a)', "ipc is missing: ", stallscope_error()
  end if
  call stallscope_close(counters)
end program
