! Hardware counters, metrics and named regions from inside a Fortran 2003 program.
! Compiled modules differ between compilers, so compile this file with your own.
! stallscope.h describes each procedure; stallscope_read is for C alone. Trailing blanks of names do not count.
module stallscope
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: stallscope_region_begin, stallscope_region_end, stallscope_is_measured
  public :: stallscope_open, stallscope_close, stallscope_start, stallscope_stop, stallscope_value, stallscope_error

  type, public :: stallscope_counters
    type(c_ptr), private :: handle = c_null_ptr
  end type

  interface
    subroutine c_begin(name) bind(c, name="stallscope_region_begin")
      import
      character(kind=c_char), intent(in) :: name(*)
    end subroutine
    subroutine c_end(name) bind(c, name="stallscope_region_end")
      import
      character(kind=c_char), intent(in) :: name(*)
    end subroutine
    integer(c_int) function c_is_measured() bind(c, name="stallscope_is_measured")
      import
    end function
    type(c_ptr) function c_open(names) bind(c, name="stallscope_open")
      import
      character(kind=c_char), intent(in) :: names(*)
    end function
    subroutine c_close(handle) bind(c, name="stallscope_close")
      import
      type(c_ptr), value :: handle
    end subroutine
    integer(c_int) function c_start(handle) bind(c, name="stallscope_start")
      import
      type(c_ptr), value :: handle
    end function
    integer(c_int) function c_stop(handle) bind(c, name="stallscope_stop")
      import
      type(c_ptr), value :: handle
    end function
    integer(c_int) function c_value(handle, name, value, coverage) bind(c, name="stallscope_value")
      import
      type(c_ptr), value :: handle
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), intent(out) :: value, coverage
    end function
    type(c_ptr) function c_error() bind(c, name="stallscope_error")
      import
    end function
    integer(c_size_t) function c_length(text) bind(c, name="strlen")
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  subroutine stallscope_region_begin(name)
    character(*), intent(in) :: name
    if (c_is_measured() /= 0) call c_begin(trim(name)//c_null_char)
  end subroutine

  subroutine stallscope_region_end(name)
    character(*), intent(in) :: name
    if (c_is_measured() /= 0) call c_end(trim(name)//c_null_char)
  end subroutine

  logical function stallscope_is_measured()
    stallscope_is_measured = c_is_measured() /= 0
  end function

  ! False if a name is wrong.
  logical function stallscope_open(counters, names)
    type(stallscope_counters), intent(out) :: counters
    character(*), intent(in) :: names
    counters%handle = c_open(trim(names)//c_null_char)
    stallscope_open = c_associated(counters%handle)
  end function

  subroutine stallscope_close(counters)
    type(stallscope_counters), intent(inout) :: counters
    call c_close(counters%handle)
    counters%handle = c_null_ptr
  end subroutine

  logical function stallscope_start(counters)
    type(stallscope_counters), intent(in) :: counters
    stallscope_start = c_start(counters%handle) == 0
  end function

  logical function stallscope_stop(counters)
    type(stallscope_counters), intent(in) :: counters
    stallscope_stop = c_stop(counters%handle) == 0
  end function

  ! False if the value is missing.
  logical function stallscope_value(counters, name, value, coverage)
    type(stallscope_counters), intent(in) :: counters
    character(*), intent(in) :: name
    real(c_double), intent(out) :: value
    real(c_double), intent(out), optional :: coverage
    real(c_double) :: share
    stallscope_value = c_value(counters%handle, trim(name)//c_null_char, value, share) == 0
    if (present(coverage)) coverage = share
  end function

  function stallscope_error() result(reason)
    character(:), allocatable :: reason
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(c_error(), letters, [c_length(c_error())])
    reason = transfer(letters, repeat(" ", size(letters)))
  end function

end module
