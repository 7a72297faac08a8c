//! What the driver must be told about a PTX text.

fn directive<'a>(ptx: &'a str, name: &str) -> Option<&'a str> {
    ptx.lines().find_map(|line| line.trim_start().strip_prefix(name)).map(str::trim)
}

/// The architecture that `ptx` names as its `.target`, such as `sm_90a`.
pub fn ptx_target(ptx: &str) -> Option<&str> {
    directive(ptx, ".target")?.split([',', ' ']).next()
}

/// Whether `ptx` maps its instructions to source lines.
pub fn has_line_info(ptx: &str) -> bool {
    directive(ptx, ".file").is_some()
}

/// Whether a kernel of `ptx` waits for the one that was launched before it.
pub fn waits_for_prerequisites(ptx: &str) -> bool {
    directive(ptx, "griddepcontrol.wait").is_some()
}

pub(crate) fn moves_registers(ptx: &str) -> bool {
    directive(ptx, "setmaxnreg.").is_some()
}
