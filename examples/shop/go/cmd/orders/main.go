// Orders is the shop's order service. It follows its config, and stays registered while it runs.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	shopv1 "shop/gen/shop/v1"
	configv1 "weft/config/v1"
	discoveryv1 "weft/discovery/v1"
	queuev1 "weft/queue/v1"
)

const serviceName = "orders"

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	address := cmp.Or(os.Getenv("WEFT_MESH"), "127.0.0.1:7400")
	mesh, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer mesh.Close()

	config, err := followConfig(ctx, configv1.NewConfigServiceClient(mesh))
	if err != nil {
		return fmt.Errorf("reading the config: %w", err)
	}

	book := &orderBook{entries: map[string]*entry{}}
	server := grpc.NewServer()
	shopv1.RegisterOrderServiceServer(server, &orderService{
		book:   book,
		config: config,
		queue:  queuev1.NewDelayQueueServiceClient(mesh),
	})
	shopv1.RegisterBackOfficeServiceServer(server, &backOffice{book: book})
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	// From this the gateway learns the messages and the HTTP paths.
	reflection.Register(server)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go func() {
		if err := server.Serve(listener); err != nil {
			log.Fatal(err)
		}
	}()
	// This runs after the deregistration, so that no call is sent to a closed port.
	defer func() {
		time.AfterFunc(5*time.Second, server.Stop)
		server.GracefulStop()
	}()

	instance := &discoveryv1.Instance{Service: serviceName, Address: listener.Addr().String(), Version: "v1"}
	return stayRegistered(ctx, discoveryv1.NewDiscoveryServiceClient(mesh), instance)
}
