//! `#[needs(containers, ansible)]`, written above `#[test]`, says what a cluster test needs of the lab.
//!
//! Rust can ignore a test only when it is compiled, so this reads `NODEPOOL_LAB_LACKS`, which `lab run` sets. A cargo
//! feature would do too, but would have every crate of the workspace compiled again for each kind of lab.

use std::env;

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

/// The words that `tests/lab/lib/needs.sh` can print.
const NEEDS: [&str; 12] = [
    "containers",
    "guests",
    "neighbours",
    "kubevirt_schemas",
    "ansible",
    "chromium",
    "faketime",
    "rsync",
    "kubernetes_1_31",
    "kubernetes_1_32",
    "kubernetes_1_33",
    "kubernetes_1_34",
];

/// Ignores the test if a need is unmet, unless `CI` is set. If the test runs all the same, it fails.
#[proc_macro_attribute]
pub fn needs(arguments: TokenStream, test: TokenStream) -> TokenStream {
    let needs: Vec<_> = arguments.to_string().split(',').map(|need| need.trim().to_owned()).collect();
    if let Some(unknown) = needs.iter().find(|need| !NEEDS.contains(&need.as_str())) {
        return code(&format!("compile_error!(\"`{unknown}` is none of: {}\");", NEEDS.join(", ")));
    }
    let mut test: Vec<_> = test.into_iter().collect();
    let Some(TokenTree::Group(body)) = test.pop() else {
        return code("compile_error!(\"`needs` belongs on a test function\");");
    };
    let lacks = env::var("NODEPOOL_LAB_LACKS").unwrap_or_default();
    let unmet = needs.iter().find(|need| lacks.split(',').any(|lack| lack == *need));
    let in_ci = env::var_os("CI").is_some_and(|value| !value.is_empty());

    let mut output = match unmet {
        Some(need) if !in_ci && !test.iter().any(is_ignore) => code(&format!("#[ignore = \"needs {need}\"]")),
        _ => TokenStream::new(),
    };
    let mut checked = code(&format!("crate::harness::require(&{needs:?});"));
    checked.extend([TokenTree::Group(body)]);
    output.extend(test);
    output.extend([TokenTree::Group(Group::new(Delimiter::Brace, checked))]);
    output
}

fn is_ignore(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(attribute) if attribute.stream().to_string().starts_with("ignore"))
}

fn code(text: &str) -> TokenStream {
    text.parse().unwrap_or_default()
}
