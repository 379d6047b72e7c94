! Each mode reads one of several arrays at scattered places.
module fields
  integer, parameter :: count = 4194304, steps = 30000000
  type patch
    real(8), allocatable :: depth(:,:), speed(:,:)
  end type
  real(8), allocatable :: wind(:), rain(:)
contains
  pure integer function scattered(i, among)
    integer, intent(in) :: i, among
    scattered = 1 + int(mod(int(i, 8) ** 2 / 7, int(among - 3, 8)))
  end function

  real(8) function assumed(weight, height)
    real(8) :: weight(:), height(:)
    assumed = 0
    !$omp parallel do reduction(+:assumed)
    do i = 1, 2 * steps
      assumed = assumed + height(scattered(i, count)) * weight(1 + mod(i, 64))
    end do
  end function
end module

program arrays
  use fields
  type(patch) :: ocean
  real(8), allocatable :: slope(:), terrain(:)
  real(8) :: total = 0
  character(8) :: mode
  call get_command_argument(1, mode)
  if (mode == 'module') then
    allocate(wind(count), rain(count))
    wind = 1; rain = 2
    do i = 1, steps
      total = total + rain(scattered(i, count)) * wind(1 + mod(i, 64))
    end do
  else if (mode == 'derived') then
    allocate(ocean%depth(2048, 2048), ocean%speed(2048, 2048))
    ocean%depth = 1; ocean%speed = 2
    do i = 1, steps
      total = total + ocean%speed(scattered(i, 2048), scattered(i + 5, 2042)) * ocean%depth(1 + mod(i, 64), 1)
    end do
  else
    allocate(slope(count))
    allocate(terrain(count))
    slope = 1; terrain = 2
    total = assumed(slope, terrain)
  end if
  print *, total
end program
