//! gRPC-Web, byte for byte. A real browser's test is with the interop tests.

use base64::{Engine, engine::general_purpose::STANDARD};

use super::support::*;

const GET: &str = "POST /shop.Orders/Get";
/// An order with the id `1`.
const MESSAGE: &[u8] = b"\0\0\0\0\x03\x0a\x011";
const TRAILERS: &[u8] = b"\x80\0\0\0\x19grpc-status:0\r\nx-cost:3\r\n";

#[tokio::test]
async fn binary_and_text_calls_get_their_trailers_in_the_body() {
    let (weft, shop) = with_shop("").await;
    let page = weft.send(GET, &[("content-type", "application/grpc-web+proto")], MESSAGE).await;
    assert_eq!(
        (page.header("content-type"), &*page.bytes),
        ("application/grpc-web+proto", &*[MESSAGE, TRAILERS].concat())
    );
    assert_eq!(shop.last().headers["content-type"], "application/grpc");

    let page =
        weft.send(GET, &[("content-type", "application/grpc-web-text")], STANDARD.encode(MESSAGE)).await;
    assert_eq!(page.header("content-type"), "application/grpc-web-text+proto");
    assert_eq!(page.bytes, STANDARD.encode(MESSAGE) + &STANDARD.encode(TRAILERS));

    let many = MESSAGE.repeat(1 << 20);
    let page = weft
        .send("POST /shop.Orders/Mirror", &[("content-type", "application/grpc-web")], many.clone())
        .await;
    assert!(page.bytes == [&many, TRAILERS].concat());
}

#[tokio::test]
async fn refusals_are_grpc_statuses() {
    let (weft, shop) = with_shop("").await;
    let text = [("content-type", "application/grpc-web-text")];
    for (line, body, status, cause) in
        [("POST /no.Such/Method", "", "12", "no%20route"), (GET, "!!!!", "13", "not%20base64")]
    {
        let page = weft.send(line, &text, body).await;
        assert_eq!((page.status, page.header("grpc-status"), page.bytes.len()), (200, status, 0));
        assert_eq!(page.header("content-type"), "application/grpc-web-text+proto");
        assert_has(page.header("grpc-message"), &[cause]);
    }
    assert_eq!(shop.calls(), 0);
}
