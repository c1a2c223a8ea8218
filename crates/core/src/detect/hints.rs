//! What a column's name suggests.

use super::Kind;

/// A name's words, in small ASCII letters: `Kunden-Nr.`, `kundenNr` and `KUNDEN_NR` are the same.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let characters: Vec<char> = name.chars().collect();
    for (position, &character) in characters.iter().enumerate() {
        let (before, after) =
            (position.checked_sub(1).map(|at| characters[at]), characters.get(position + 1));
        let starts_word = before.is_some_and(|before| {
            before.is_lowercase()
                || before.is_uppercase()
                    && after.is_some_and(|after| after.is_lowercase() && *after != 's')
        });
        spaced.extend((character.is_uppercase() && starts_word).then_some(' '));
        spaced.push(character);
    }
    let plain = deunicode::deunicode(&spaced).to_lowercase().replace('\'', "");
    let words = plain.split(|character: char| !character.is_ascii_alphanumeric());
    words
        .map(|word| {
            if matches!(word, "ipv4" | "ipv6") {
                word
            } else {
                word.trim_end_matches(|last: char| last.is_ascii_digit())
            }
        })
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

/// The kind that the innermost telling part of `path` suggests, and the word that does.
pub fn suggested(path: &str) -> Option<(Kind, &'static str)> {
    let mut kinds = path.rsplit('.').filter_map(of_name);
    let own = path.rsplit('.').next().and_then(of_name);
    // What is harmless about a struct says nothing of its fields.
    own.or_else(|| kinds.find(|(kind, _)| kind.is_sensitive()))
}

fn of_name(name: &str) -> Option<(Kind, &'static str)> {
    let words = words(name);
    let (joined, pairs): (_, Vec<String>) =
        (words.concat(), words.windows(2).map(<[String]>::concat).collect());
    let matches = |word: &&str| match word.strip_prefix('~') {
        Some(part) => joined.contains(part),
        None => words.iter().chain(&pairs).any(|own| own == word),
    };
    let mut lines = include_str!("hints.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.split_once(' '));
    let mut found = lines.clone().filter_map(|(kind, words)| {
        Some((Kind::named(kind)?, words.split(' ').find(matches)?.trim_start_matches('~')))
    });
    // The last word says what the column holds: account_type is a category, and phone_count a number.
    let head = words.last().filter(|last| {
        ["type", "status", "count", "category", "flag", "tier"].contains(&last.as_str())
    });
    let by_head = head.and_then(|head| {
        lines.find_map(|(kind, words)| {
            Some((Kind::named(kind)?, words.split(' ').find(|word| word == head)?))
        })
    });
    let first = found.next();
    if matches!(first, Some((Kind::Special, _))) { first } else { by_head.or(first) }
}
