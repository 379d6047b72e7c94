! Divides by square roots in a small array. Cured: multiplies by values worked out once.
program roots
  implicit none
  real(8) :: x(512), r(512), inverse(512)
  character(8) :: mode
  integer :: i, step
  call get_command_argument(1, mode)
  r = [(1 + i * 1d-12, i = 1, 512)]
  inverse = 1 / sqrt(r)
  x = 1
  do step = 1, 2000000
    if (mode == 'cured') then
      x = x * inverse
    else
      x = x / sqrt(r + x * 1d-30)
    end if
  end do
  print *, sum(x)
end program
