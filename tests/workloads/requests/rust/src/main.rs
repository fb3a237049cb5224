//! Two endpoints that share all their code, three to one, published by libdatadog's crates. It
//! prints each request's trace, span and endpoint.
use libdd_library_config::otel_process_ctx::publish;
use libdd_library_config::tracer_metadata::{ThreadLocalMetadata, TracerMetadata};
use libdd_otel_thread_ctx::linux::OwnedThreadContext;
use std::hint::black_box;

fn spin(rounds: u64) {
    for round in 0..rounds {
        black_box(round);
    }
}

#[no_mangle]
fn handle(parts: u64) {
    spin(parts * 400_000);
}

#[no_mangle]
fn between_requests() {
    spin(80_000);
}

fn main() {
    // The crate has the key 0 for itself.
    let keys = ["http.route", "tenant", "user"];
    let metadata = TracerMetadata {
        service_name: Some("shop".into()),
        service_version: Some("1.2".into()),
        threadlocal_metadata: Some(ThreadLocalMetadata {
            attribute_keys: keys.map(String::from).into(),
            ..Default::default()
        }),
        ..Default::default()
    };
    publish(&metadata.to_otel_process_ctx()).unwrap();
    println!("ready");
    for number in 1u64.. {
        let (endpoint, parts) = [("/checkout", 3), ("/cart", 1)][number as usize % 2];
        let span = number.wrapping_mul(0x9e3779b97f4a7c15);
        let trace = (number as u128) << 64 | !span as u128;
        println!("{trace:032x} {span:016x} {endpoint}");
        let (trace, span) = (trace.to_be_bytes(), span.to_be_bytes());
        let attributes = [(1, endpoint), (2, "acme"), (3, "ada")];
        OwnedThreadContext::new(trace, span, 1, span, &attributes).attach();
        handle(parts);
        OwnedThreadContext::detach();
        between_requests();
    }
}
