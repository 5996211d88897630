package main

import (
	"context"
	"net/url"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	shopv1 "shop/gen/shop/v1"
	queuev1 "weft/queue/v1"
)

type orderService struct {
	shopv1.UnimplementedOrderServiceServer
	book   *orderBook
	config *liveConfig
	queue  queuev1.DelayQueueServiceClient
}

func (s *orderService) PlaceOrder(ctx context.Context, request *shopv1.PlaceOrderRequest) (*shopv1.PlaceOrderResponse, error) {
	customer, err := loggedInUser(ctx)
	if err != nil {
		return nil, err
	}
	settings := s.config.Load()
	cents, ok := settings.cents[request.Item]
	if !ok {
		return nil, status.Errorf(codes.InvalidArgument, "the shop has no %q", request.Item)
	}

	order := s.book.add(customer, request.Item, cents)
	expiry := &queuev1.NewJob{
		Topic:   settings.expiryTopic,
		When:    &queuev1.NewJob_Delay{Delay: durationpb.New(settings.payWithin)},
		Content: &queuev1.NewJob_Body{Body: order.Id},
	}
	if _, err := s.queue.Push(ctx, &queuev1.PushRequest{Jobs: []*queuev1.NewJob{expiry}}); err != nil {
		// Without its job, the order would stay unpaid for ever.
		s.book.settle(order.Id, shopv1.State_STATE_CANCELLED)
		return nil, status.Errorf(codes.Unavailable, "the order was not taken: %v", err)
	}
	return &shopv1.PlaceOrderResponse{Order: order}, nil
}

func (s *orderService) PayOrder(ctx context.Context, request *shopv1.PayOrderRequest) (*shopv1.PayOrderResponse, error) {
	if _, _, err := s.ownOrder(ctx, request.Id); err != nil {
		return nil, err
	}
	order := s.book.settle(request.Id, shopv1.State_STATE_PAID)
	if order.State != shopv1.State_STATE_PAID {
		return nil, status.Errorf(codes.FailedPrecondition, "order %s is cancelled", order.Id)
	}
	return &shopv1.PayOrderResponse{Order: order}, nil
}

func (s *orderService) GetOrder(ctx context.Context, request *shopv1.GetOrderRequest) (*shopv1.GetOrderResponse, error) {
	order, _, err := s.ownOrder(ctx, request.Id)
	if err != nil {
		return nil, err
	}
	return &shopv1.GetOrderResponse{Order: order}, nil
}

func (s *orderService) WatchOrder(request *shopv1.WatchOrderRequest, stream shopv1.OrderService_WatchOrderServer) error {
	ctx := stream.Context()
	for {
		order, settled, err := s.ownOrder(ctx, request.Id)
		if err != nil {
			return err
		}
		err = stream.Send(&shopv1.WatchOrderResponse{Order: order})
		if err != nil || order.State != shopv1.State_STATE_UNPAID {
			return err
		}
		select {
		case <-settled:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *orderService) ownOrder(ctx context.Context, id string) (*shopv1.Order, <-chan struct{}, error) {
	customer, err := loggedInUser(ctx)
	if err != nil {
		return nil, nil, err
	}
	order, settled := s.book.get(id)
	if order.GetCustomer() != customer {
		return nil, nil, status.Errorf(codes.NotFound, "you have no order %q", id)
	}
	return order, settled, nil
}

// The gateway has checked the login, and names its user in this header.
func loggedInUser(ctx context.Context) (string, error) {
	users := metadata.ValueFromIncomingContext(ctx, "x-weft-user")
	if len(users) != 1 || users[0] == "" {
		return "", status.Error(codes.Unauthenticated, "call through the gateway, with a login")
	}
	return url.PathUnescape(users[0])
}
