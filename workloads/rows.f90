! Sums a matrix along its rows, against Fortran's order. Cured: along its columns.
module sums
contains
  real(8) function total(a, n, by_rows)
    real(8), intent(in) :: a(n, n)
    logical, intent(in) :: by_rows
    integer :: i, j, step, jump
    step = merge(n, 1, by_rows)
    jump = merge(1, n, by_rows)
    total = 0
    do i = 0, n - 1
      do j = 0, n - 1
        total = total + a(1 + i * jump + j * step, 1)
      end do
    end do
  end function
end module

program rows
  use sums
  real(8), allocatable :: a(:,:)
  real(8) :: s = 0
  character(8) :: mode
  call get_command_argument(1, mode)
  allocate(a(4096, 4096))
  a = 1
  do k = 1, 10
    a(k, k) = s
    s = s + total(a, 4096, mode /= 'cured')
  end do
  print *, s
end program
