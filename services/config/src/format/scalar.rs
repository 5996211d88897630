//! Plain scalars by the rules of YAML 1.1, as SnakeYAML reads them: `on` is true, and `0123` is 83.

use weft_proto::config::ValueKind;

/// The value of a plain scalar, unless it is its own text.
pub(super) fn resolve(text: &str) -> Option<(String, ValueKind)> {
    let boolean = |value: bool| Some((value.to_string(), ValueKind::Boolean));
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some((String::new(), ValueKind::Null)),
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => boolean(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => boolean(false),
        ".nan" | ".NaN" | ".NAN" => Some(float(f64::NAN)),
        _ => {
            let (is_negative, unsigned) =
                (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text));
            match integer(unsigned) {
                Some(digits) if is_negative && digits != "0" => {
                    Some((format!("-{digits}"), ValueKind::Number))
                }
                Some(digits) => Some((digits, ValueKind::Number)),
                None => fraction(unsigned).map(|value| float(if is_negative { -value } else { value })),
            }
        }
    }
}

/// Whether a text stays the same text when it is written as a plain scalar.
pub(crate) fn reads_as_text(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && resolve(text).is_none()
}

/// As Java prints a double.
pub(super) fn float(value: f64) -> (String, ValueKind) {
    if !value.is_finite() {
        return (value.to_string().replace("inf", "Infinity"), ValueKind::Unspecified);
    }
    let text = match format!("{value:E}") {
        _ if value == 0.0 || (1e-3..1e7).contains(&value.abs()) => format!("{value:?}"),
        scientific if scientific.contains('.') => scientific,
        scientific => scientific.replace('E', ".0E"),
    };
    (text, ValueKind::Number)
}

/// The digits without their underscores, if there is one and nothing else.
fn digits(text: &str, radix: u32) -> Option<String> {
    let is_number = text.chars().all(|c| c == '_' || c.is_digit(radix));
    is_number.then(|| text.replace('_', "")).filter(|digits| !digits.is_empty())
}

fn integer(text: &str) -> Option<String> {
    let convert = |text, radix| Some(u128::from_str_radix(&digits(text, radix)?, radix).ok()?.to_string());
    match text.as_bytes() {
        [b'0'] => Some(text.to_owned()),
        [b'0', b'x', ..] => convert(&text[2..], 16),
        [b'0', b'b', ..] => convert(&text[2..], 2),
        [b'0', ..] => convert(&text[1..], 8),
        [b'1'..=b'9', ..] => digits(text, 10).or_else(|| Some(base_60(text)?.to_string())),
        _ => None,
    }
}

fn base_60(text: &str) -> Option<u128> {
    let (first, rest) = text.split_once(':')?;
    rest.split(':').try_fold(digits(first, 10)?.parse::<u128>().ok()?, |sum, part| {
        let is_part = part.len() <= 2 && part.bytes().all(|byte| byte.is_ascii_digit());
        sum.checked_mul(60)?.checked_add(part.parse().ok().filter(|&part| is_part && part < 60)?)
    })
}

fn fraction(text: &str) -> Option<f64> {
    if matches!(text, ".inf" | ".Inf" | ".INF") {
        return Some(f64::INFINITY);
    }
    let is_numeric = text.starts_with(|c: char| c.is_ascii_digit() || c == '.')
        && text.bytes().all(|byte| byte.is_ascii_digit() || b"_.:eE+-".contains(&byte));
    match text.split_once('.') {
        _ if !is_numeric => None,
        Some((whole, part)) if whole.contains(':') => {
            let part = format!("0.{}", digits(&format!("{part}0"), 10)?);
            Some(base_60(whole)? as f64 + part.parse::<f64>().ok()?)
        }
        None if !text.contains(['e', 'E']) => None,
        _ => text.replace('_', "").parse().ok(),
    }
}
