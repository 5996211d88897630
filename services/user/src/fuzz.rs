use weft_fuzz::Parser;

use crate::{contact::Contact, username::Username};

#[test]
fn user_names() {
    weft_fuzz::run([usernames(), contacts()]);
}

/// The name that is stored and shown leads to the same account, in any letter case.
fn usernames() -> Parser {
    let seeds = [" Alice.1", "ZOË", "ΟΔΥΣΣΕΥΣ", "ｶﾅ", "张三", "שלום", "नमस्ते", "한글", "ab"];
    let words =
        "\u{301} \u{308} \u{345} \u{200c} \u{200d} \u{94d} \u{ff9e} \u{1161} · ・ ς ẞ K Ω ǅ ı Ａ Ꭰ ١ @";
    Parser::of_text("usernames", &seeds, words, |text| {
        let name: Username = text.parse().ok()?;
        assert!(!name.contains(|c: char| c.is_control() || c.is_whitespace()));
        assert_eq!(name.parse::<Username>().ok().as_ref(), Some(&name));
        assert!(name.to_lowercase().parse::<Username>().ok().is_none_or(|lower| lower == name));
        Some(())
    })
}

/// What is stored stays valid, and is never shown whole.
fn contacts() -> Parser {
    let seeds = ["Élise@example.com", "a@b", " +86 (138) 0013-8000", "12345"];
    Parser::of_text("mails and phones", &seeds, "@ + . * ( ) - ١ Σ", |text| {
        let check = |contact: Contact| {
            let stored = contact.check(text).ok().filter(|stored| !stored.is_empty())?;
            assert_eq!(contact.check(&stored).unwrap(), stored);
            let essence = contact.essence(&stored);
            assert_eq!(contact.essence(&essence), essence);
            assert_ne!(contact.essence(&contact.mask(&stored).replace('*', "")), essence);
            Some(())
        };
        check(Contact::Mail).or(check(Contact::Phone))
    })
}
