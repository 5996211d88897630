//! Usernames, and the filter of those that are taken.

use super::support::*;

/// 200 registrations of one name at once, each in another spelling, spread over these processes.
pub async fn one_of_200_spellings_wins(wefts: &[Weft]) {
    let spelling = |number: usize| {
        let letter = |(place, letter): (usize, char)| match number / 3_usize.pow(place as u32) % 3 {
            0 => letter,
            1 => letter.to_ascii_uppercase(),
            _ => char::from_u32(letter as u32 - 'a' as u32 + 'ａ' as u32).unwrap(),
        };
        String::from_iter("alice".chars().enumerate().map(letter))
    };
    let visitors = Vec::from_iter(wefts.iter().map(Weft::visitor));
    let calls =
        (0..200).map(|number| visitors[number % wefts.len()].register(registration(&spelling(number))));
    assert_eq!(tally(join_all(calls).await), [("A0111", 199), ("OK", 1)].into());
    assert_eq!(columns(&wefts[0].users("list").await.success(), &[0]), ["alice"]);
}

#[tokio::test]
async fn concurrent_registrations_of_one_name_leave_one_user() {
    one_of_200_spellings_wins(&[Weft::up("").await]).await;
}

#[tokio::test]
async fn all_spellings_of_a_name_are_one_account() {
    let weft = Weft::up("").await;
    let visitor = weft.visitor();
    for (first, other, normal) in
        [("ＡＬＩＣＥ", "Alice", "alice"), ("Иван", "ИВАН", "иван"), ("ZOË", "zoe\u{308}", "zoë")]
    {
        assert_eq!(visitor.register(registration(first)).await.unwrap().username, normal);
        let checked =
            visitor.users().check_username(api::CheckUsernameRequest { username: other.into() }).await;
        assert_eq!(
            checked.unwrap().into_inner(),
            api::CheckUsernameResponse { available: false, username: normal.into() }
        );
        assert_eq!(error_kind(visitor.register(registration(other)).await), ErrorKind::UsernameTaken);
        assert_eq!(visitor.log_in(other).await.get(first).await.unwrap().username, normal);
    }
}

#[tokio::test]
async fn blocked_and_malformed_names_are_refused_in_any_spelling() {
    let weft = Weft::up("user: {blocked_names: [Shop]}").await;
    for (names, kind) in [
        (["admin", "ＲＯＯＴ", "sHOP"], ErrorKind::UsernameBlocked),
        (["a", "a b", "ad\u{200b}min"], ErrorKind::UsernameInvalid),
    ] {
        for name in names {
            assert_eq!(error_kind(weft.visitor().is_free(name).await), kind, "{name}");
            assert_eq!(error_kind(weft.visitor().register(registration(name)).await), kind, "{name}");
        }
    }
}

#[tokio::test]
async fn checks_of_free_names_stay_off_the_database() {
    let weft = Weft::up("").await;
    let visitor = weft.visitor().join("alice").await;
    weft.uses_filter().await;
    let (by_filter, by_database) = (weft.metric(BY_FILTER).await, weft.metric(BY_DATABASE).await);
    for number in 0..100 {
        assert!(visitor.is_free(&format!("name{number}")).await.unwrap());
    }
    assert!(!visitor.is_free("alice").await.unwrap());
    assert_eq!(
        (weft.metric(BY_FILTER).await - by_filter, weft.metric(BY_DATABASE).await - by_database),
        (100.0, 1.0)
    );
}

#[tokio::test]
async fn a_filter_that_is_far_too_small_refuses_no_free_name() {
    let weft = Weft::up("user: {expected_names: 1, false_positive_rate: 0.5}").await;
    let visitor = weft.visitor();
    for name in ["al", "bo", "cy", "di"] {
        visitor.register(registration(name)).await.unwrap();
        assert!(!visitor.is_free(name).await.unwrap());
    }
    let before = weft.metric(BY_DATABASE).await;
    for number in 0..100 {
        assert!(visitor.is_free(&format!("name{number}")).await.unwrap());
    }
    assert!(weft.metric(BY_DATABASE).await > before + 20.0);
}
