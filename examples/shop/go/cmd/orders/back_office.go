package main

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	shopv1 "shop/gen/shop/v1"
)

type backOffice struct {
	shopv1.UnimplementedBackOfficeServiceServer
	book *orderBook
}

func (b *backOffice) ExpireOrder(_ context.Context, request *shopv1.ExpireOrderRequest) (*shopv1.ExpireOrderResponse, error) {
	order := b.book.settle(request.Id, shopv1.State_STATE_CANCELLED)
	if order == nil {
		return nil, status.Errorf(codes.NotFound, "there is no order %q", request.Id)
	}
	return &shopv1.ExpireOrderResponse{Order: order}, nil
}

func (b *backOffice) GetTotals(context.Context, *shopv1.GetTotalsRequest) (*shopv1.GetTotalsResponse, error) {
	return b.book.totals(), nil
}
