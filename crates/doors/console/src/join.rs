//! Joins JavaScript modules into one, since a request for each slows down a first visit.
//!
//! The modules then share one scope. So their top-level names must differ, which a browser checks
//! when it loads the script, and an import cannot rename.

use std::collections::HashSet;

/// `entry` and all that it imports, in the order in which a browser would run them.
pub(crate) fn modules(entry: &str, read: &impl Fn(&str) -> String) -> String {
    let mut script = String::new();
    append(entry, read, &mut HashSet::new(), &mut script);
    script
}

fn append(
    name: &str,
    read: &impl Fn(&str) -> String,
    seen: &mut HashSet<String>,
    script: &mut String,
) {
    if !seen.insert(name.to_owned()) {
        return;
    }
    let (mut own, mut in_import) = (format!("// {name}\n"), false);
    for line in read(name).lines() {
        in_import |= line.starts_with("import ");
        if !in_import {
            own.extend([line, "\n"]);
        } else if let Some(path) = line.split('"').nth(1) {
            append(&resolve(name, path), read, seen, script);
            in_import = false;
        }
    }
    script.push_str(&own);
}

fn resolve(importer: &str, path: &str) -> String {
    let mut parts: Vec<_> = importer.split('/').collect();
    parts.pop();
    for part in path.split('/') {
        match part {
            "." => {}
            ".." => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_module_follows_what_it_imports_and_a_cycle_ends() {
        let read = |name: &str| {
            String::from(match name {
                "main.js" => {
                    "import {\n  a,\n} from \"./x/a.js\";\nimport { b } from \"./b.js\";\nM"
                }
                "x/a.js" => "import { b } from \"../b.js\";\nA",
                "b.js" => "import { a } from \"./x/a.js\";\nB",
                _ => panic!("no module {name}"),
            })
        };
        assert_eq!(super::modules("main.js", &read), "// b.js\nB\n// x/a.js\nA\n// main.js\nM\n");
    }
}
