//! Which CPU this is.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arch {
    X86_64,
    Arm64,
}

impl Arch {
    #[cfg(target_arch = "x86_64")]
    pub const HOST: Self = Self::X86_64;
    #[cfg(target_arch = "aarch64")]
    pub const HOST: Self = Self::Arm64;

    /// As `uname -m` has it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    /// How many general registers a sample holds. They are in the order of their encoding in
    /// instructions: rax rcx rdx rbx rsp rbp rsi rdi r8..r15, or x0..x30 sp.
    pub const fn register_count(self) -> usize {
        match self {
            Self::X86_64 => 16,
            Self::Arm64 => 32,
        }
    }

    /// Returns the name that the kernel gives a system call.
    pub fn call_name(self, number: u64) -> Option<&'static str> {
        match self {
            Self::X86_64 => syscalls::x86_64::Sysno::new(number as usize).map(|call| call.name()),
            Self::Arm64 => syscalls::aarch64::Sysno::new(number as usize).map(|call| call.name()),
        }
    }

    /// Returns the registers of a system call's first three arguments.
    pub const fn call_arguments(self) -> [usize; 3] {
        match self {
            Self::X86_64 => [7, 6, 2],
            Self::Arm64 => [0, 1, 2],
        }
    }

    pub const fn stack_pointer(self) -> usize {
        match self {
            Self::X86_64 => 4,
            Self::Arm64 => 31,
        }
    }

    pub const fn frame_pointer(self) -> usize {
        match self {
            Self::X86_64 => 5,
            Self::Arm64 => 29,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cpu {
    pub arch: Arch,
    /// The CPUID vendor string, or Arm's implementer code.
    pub vendor: String,
    pub family: Option<u32>,
    /// The CPUID model, or Arm's part number.
    pub model: Option<u32>,
    pub name: Option<String>,
    pub virtualized: bool,
    /// What `doctor` found on this model, if it was run.
    #[serde(default)]
    pub passed_skid_check: Option<bool>,
}

impl Cpu {
    pub(crate) fn parse(cpuinfo: &str, arch: Arch) -> Self {
        let field = |names: &[&str]| {
            let mut pairs = cpuinfo.lines().filter_map(|line| line.split_once(':'));
            pairs.find(|(name, _)| names.contains(&name.trim())).map(|(_, value)| value.trim())
        };
        let number = |text: &str| match text.strip_prefix("0x") {
            Some(hex) => u32::from_str_radix(hex, 16).ok(),
            None => text.parse().ok(),
        };
        Self {
            arch,
            vendor: field(&["vendor_id", "CPU implementer"]).unwrap_or_default().to_owned(),
            family: field(&["cpu family", "CPU architecture"]).and_then(number),
            model: field(&["model", "CPU part"]).and_then(number),
            name: field(&["model name"]).map(str::to_owned),
            virtualized: field(&["flags"]).is_some_and(|flags| flags.split(' ').any(|flag| flag == "hypervisor")),
            passed_skid_check: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_x86() {
        let text =
            "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 85\nmodel name\t: Xeon\nflags : fpu hypervisor";
        let cpu = Cpu::parse(text, Arch::X86_64);
        assert_eq!((cpu.model, cpu.name.as_deref(), cpu.virtualized), (Some(85), Some("Xeon"), true));
    }

    #[test]
    fn reads_arm() {
        let cpu = Cpu::parse("CPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd0c\n", Arch::Arm64);
        assert_eq!((cpu.vendor.as_str(), cpu.model), ("0x41", Some(0xd0c)));
    }
}
