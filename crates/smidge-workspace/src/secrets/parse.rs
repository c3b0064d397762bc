//! Reading values out of secret files. Their formats are many and loosely kept, so this takes
//! whatever looks like a name and a value, and never fails.

use serde_json::Value;

use super::values::{self, PASSWORD, Secret};

type Judge = fn(&str, &str) -> Vec<Secret>;

/// The values to redact in the file called `name`.
pub(super) fn secrets_in(name: &str, text: &str) -> Vec<Secret> {
    let (mut found, text) = (Vec::new(), &text.replace("\r\n", "\n").replace('\r', "\n"));
    if let Ok(json @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
        from_json("", &json, &mut found);
    } else if name.ends_with("netrc") {
        let words: Vec<_> = text.split_whitespace().collect();
        let passwords = words.windows(2).filter(|pair| pair[0] == "password");
        found.extend(
            passwords.flat_map(|pair| values::of_credential(PASSWORD, pair[1].trim_matches('"'))),
        );
    } else if name == ".pgpass" {
        for line in text.lines() {
            let password = line.splitn(5, ':').nth(4).unwrap_or_default();
            found.extend(values::of_credential(PASSWORD, password));
            if values::is_plain_word(password) && !values::is_ordinary(password) {
                // No name stands before it here, so the whole line goes.
                found.extend(values::of_credential(PASSWORD, line));
            }
        }
    } else if text.trim_start().starts_with('<') {
        from_xml(text, &mut found);
    } else if !name.contains(".env") && is_one_word(text.trim()) {
        found.extend(values::of_credential("", text));
    } else {
        // `.envrc` is a script that the model may read and edit.
        let of = if name == ".envrc" { values::of_setting } else { values::of_entry };
        from_lines(text, of, &mut found);
    }
    found
}

/// A file that is a token or password and nothing else. Base64 ends in `=`.
fn is_one_word(text: &str) -> bool {
    !text.trim_end_matches('=').contains([' ', '\n', '=', ':'])
}

fn from_json(name: &str, json: &Value, found: &mut Vec<Secret>) {
    match json {
        Value::String(value) => found.extend(values::of_entry(name, value)),
        Value::Array(items) => items.iter().for_each(|item| from_json(name, item, found)),
        Value::Object(map) => map.iter().for_each(|(name, item)| from_json(name, item, found)),
        _ => {}
    }
}

fn from_xml(text: &str, found: &mut Vec<Secret>) {
    let text = text.replace("<![CDATA[", "").replace("]]>", "");
    for (tag, content) in text.split('<').filter_map(|element| element.split_once('>')) {
        let parts: Vec<_> = tag.split(['"', '\'']).collect();
        let attributes = parts.chunks_exact(2).filter_map(|pair| {
            Some((pair[0].trim_end_matches(['=', ' ']).split_whitespace().next_back()?, pair[1]))
        });
        let (names, others): (Vec<_>, Vec<_>) =
            attributes.partition(|(attribute, _)| matches!(*attribute, "name" | "key" | "id"));
        let element = tag.split_whitespace().next().unwrap_or_default();
        let name = names.first().map_or(element, |(_, name)| name);
        for (attribute, value) in others.into_iter().filter(|_| !tag.starts_with(['?', '!'])) {
            let secrets =
                values::of_entry(if attribute == "value" { name } else { attribute }, value);
            let lead = tag.split_once(value).map(|(lead, _)| lead);
            found.extend(
                secrets.into_iter().map(|it| Secret { lead: lead.map(str::to_owned), ..it }),
            );
        }
        let lead = format!("{tag}>{}", &content[..content.len() - content.trim_start().len()]);
        let unescaped = content.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
        let secrets = [content, &unescaped].map(|value| values::of_entry(name, value.trim()));
        found.extend(
            secrets.into_iter().flatten().map(|it| Secret { lead: Some(lead.clone()), ..it }),
        );
    }
}

fn from_lines(text: &str, of: Judge, found: &mut Vec<Secret>) {
    // A key may be folded into one line, with `\n` written out or with spaces.
    let unfold = |line: &str| match line.contains("-----BEGIN") {
        true => line.replace("\\r", "").replace("\\n", "\n").replace("-----", "\n"),
        false => line.replace("-----END", "\nEND"),
    };
    let text = text.lines().map(unfold).collect::<Vec<_>>().join("\n");
    let is_base64 = |letter: char| letter.is_ascii_alphanumeric() || "+/ ".contains(letter);
    let mut block = None;
    // A YAML key whose value is on the lines below, with its indent.
    let mut opener: Option<(&str, usize)> = None;
    for whole in text.lines().filter(|line| !line.trim().is_empty()) {
        let (line, indent) = (whole.trim(), whole.len() - whole.trim_start().len());
        opener.take_if(|(_, depth)| indent <= *depth);
        let is_body = line.trim_end_matches('=').chars().all(is_base64);
        match block {
            _ if line.starts_with("BEGIN ") => block = Some(line),
            _ if line.starts_with("END ") => block = None,
            Some(label) if is_body && label.contains("PRIVATE") => {
                found.extend(line.split(' ').flat_map(|part| values::of_credential("", part)));
            }
            Some(_) if is_body => {}
            _ => {
                if let Some((name, _)) = opener {
                    let lead = Some(format!("\n{}", &whole[..indent]));
                    found.extend(
                        of(name, line).into_iter().map(|it| Secret { lead: lead.clone(), ..it }),
                    );
                }
                from_line(line, of, found);
            }
        }
        if let Some((name, mark)) = line.rsplit_once(": ")
            && mark.trim_end_matches(['-', '+', '2', '4']).len() == 1
            && mark.starts_with(['|', '>'])
        {
            let key = name.trim_start_matches(['-', ' ']);
            opener = opener.or(Some((key, indent + name.len() - key.len())));
        }
    }
}

fn from_line(line: &str, of: Judge, found: &mut Vec<Secret>) {
    let is_entry = !line.starts_with(['#', ';', '[']) && !line.ends_with([':', '=']);
    // A key that is commented out is often still valid.
    let line = line.trim_start_matches(['#', ';', '-', ' ']);
    let line = line.strip_prefix("export ").unwrap_or(line);
    let equals = line.trim_end_matches('=').find('=');
    let is_url = |at: &usize| line[..*at].contains("://");
    let separator = equals.into_iter().chain(line.find(": ")).min().filter(|at| !is_url(at));
    let Some(at) = separator else {
        let fields = line.split(',').map(|field| field.trim_matches(['"', '\'', ' ']));
        let of = if is_entry { of } else { values::of_setting };
        return found.extend(fields.flat_map(|field| of("", field)));
    };
    let name = line[..at].trim();
    if !name.contains(' ') {
        let spellings = unquote(line[at + 1..].trim());
        found.extend(spellings.iter().flat_map(|value| of(name, value)));
    }
}

/// A value without its quotes and comment: as written, and as a program would read it.
fn unquote(value: &str) -> Vec<String> {
    let Some(quote) = value.chars().next().filter(|first| "\"'`".contains(*first)) else {
        let bare = value.split(" #").next().unwrap_or_default();
        return vec![bare.split("\t#").next().unwrap_or_default().trim().to_owned()];
    };
    let inner = &value[1..];
    let closes = |(at, _): &(usize, &str)| !inner[..*at].ends_with('\\');
    let written = inner.match_indices(quote).find(closes).map_or(inner, |(at, _)| &inner[..at]);
    let unescaped = serde_json::from_str(&format!("\"{written}\"")).ok();
    unescaped.into_iter().chain([written.to_owned()]).collect()
}
