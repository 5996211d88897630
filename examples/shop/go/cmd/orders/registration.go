package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	discoveryv1 "weft/discovery/v1"
)

// stayRegistered holds a registration until ctx ends, and then removes it.
func stayRegistered(ctx context.Context, discovery discoveryv1.DiscoveryServiceClient, wanted *discoveryv1.Instance) error {
	registered, err := discovery.Register(ctx, &discoveryv1.RegisterRequest{Instance: wanted})
	if err != nil {
		return fmt.Errorf("registering: %w", err)
	}
	instance, lease := registered.Instance, registered.LeaseId
	log.Printf("registered as %s at %s", instance.Service, instance.Address)

	interval := instance.Lease.AsDuration() / 3
	renew := func() error {
		ctx, cancel := context.WithTimeout(context.Background(), interval)
		defer cancel()
		_, err := discovery.Renew(ctx, &discoveryv1.RenewRequest{Service: instance.Service, Id: instance.Id, LeaseId: lease})
		if status.Code(err) == codes.NotFound { // The lease ran out.
			_, err = discovery.Register(ctx, &discoveryv1.RegisterRequest{Instance: wanted, LeaseId: lease})
		}
		return err
	}

	for pause(ctx, interval) {
		if err := renew(); status.Code(err) == codes.Aborted {
			return fmt.Errorf("a newer instance has taken this one's place: %w", err)
		} else if err != nil {
			log.Printf("could not renew the lease: %v", err)
		}
	}

	ctx, cancel := context.WithTimeout(context.Background(), interval)
	defer cancel()
	_, err = discovery.Deregister(ctx, &discoveryv1.DeregisterRequest{Service: instance.Service, Id: instance.Id, LeaseId: lease})
	return err
}

// pause waits for a time, and reports false if ctx ends first.
func pause(ctx context.Context, wait time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(wait):
		return true
	}
}
