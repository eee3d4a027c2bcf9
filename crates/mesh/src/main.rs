//! The `mesh` binary. Its commands are a crate of their own, so that they can be built for size.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    mesh_cli::main()
}
