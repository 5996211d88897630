// Shopper logs Bob in at the gateway and orders mugs, up to five a second. He forgets to pay for every fourth.
package main

import (
	"cmp"
	"context"
	"flag"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	shopv1 "shop/gen/shop/v1"
	userv1 "weft/user/v1"
)

const timeout = 30 * time.Second

func main() {
	log.SetFlags(0)
	mugs := flag.Int("mugs", 1, "how many orders to place")
	flag.Parse()

	address := cmp.Or(os.Getenv("SHOP_GATEWAY"), "127.0.0.1:8080")
	gateway, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	defer gateway.Close()

	token, err := logIn(userv1.NewUserServiceClient(gateway), "bob", "one mug is never enough")
	if err != nil {
		log.Fatalf("Bob could not log in: %v", err)
	}
	asBob := metadata.AppendToOutgoingContext(context.Background(), "authorization", "Bearer "+token)

	orders := shopv1.NewOrderServiceClient(gateway)
	for mug := 1; mug <= *mugs; mug++ {
		if err := orderMug(asBob, orders, mug%4 != 0); err != nil {
			log.Printf("Bob got no mug: %v", err)
		}
		time.Sleep(time.Second / 5)
	}
}

// logIn signs the user up first, if they are new.
func logIn(users userv1.UserServiceClient, username, password string) (token string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	_, err = users.Register(ctx, &userv1.RegisterRequest{Username: username, Password: password})
	if err != nil && status.Code(err) != codes.AlreadyExists {
		return "", err
	}
	login, err := users.Login(ctx, &userv1.LoginRequest{Username: username, Password: password})
	return login.GetToken(), err
}

func orderMug(ctx context.Context, orders shopv1.OrderServiceClient, pay bool) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	placed, err := orders.PlaceOrder(ctx, &shopv1.PlaceOrderRequest{Item: "mug"})
	if err != nil || !pay {
		return err
	}
	if _, err := orders.PayOrder(ctx, &shopv1.PayOrderRequest{Id: placed.Order.Id}); err != nil {
		return err
	}
	log.Printf("Bob orders a mug, and pays: order %s", placed.Order.Id)
	return nil
}
