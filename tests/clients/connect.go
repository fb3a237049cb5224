package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"

	"connectrpc.com/connect"
	"github.com/grafana/pyroscope/api/gen/proto/go/push/v1/pushv1connect"
	"github.com/grafana/pyroscope/api/gen/proto/go/querier/v1/querierv1connect"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// Grafana's data source sends its credentials as Basic.
type withPassword struct{}

func (withPassword) Do(request *http.Request) (*http.Response, error) {
	if token := os.Getenv("TOKEN"); token != "" {
		request.SetBasicAuth("grafana", token)
	}
	return http.DefaultClient.Do(request)
}

func unary[In, Out any](method func(context.Context, *connect.Request[In]) (*connect.Response[Out], error)) func() {
	return func() {
		request := new(In)
		check(protojson.Unmarshal(input(), any(request).(proto.Message)))
		response, err := method(context.Background(), connect.NewRequest(request))
		if refusal, ok := errors.AsType[*connect.Error](err); ok {
			output(map[string]string{"code": refusal.Code().String(), "message": refusal.Message()})
			return
		}
		check(err)
		options := protojson.MarshalOptions{EmitDefaultValues: true}
		output(json.RawMessage(must(options.Marshal(any(response.Msg).(proto.Message)))))
	}
}

func callConnect(url, form, method string) {
	option := connect.WithSendGzip()
	if form == "json" {
		option = connect.WithProtoJSON()
	}
	querier := querierv1connect.NewQuerierServiceClient(withPassword{}, url, option)
	pusher := pushv1connect.NewPusherServiceClient(withPassword{}, url, option)
	map[string]func(){
		"AnalyzeQuery":           unary(querier.AnalyzeQuery),
		"Diff":                   unary(querier.Diff),
		"GetProfileStats":        unary(querier.GetProfileStats),
		"LabelNames":             unary(querier.LabelNames),
		"LabelValues":            unary(querier.LabelValues),
		"ProfileTypes":           unary(querier.ProfileTypes),
		"Push":                   unary(pusher.Push),
		"SelectMergeProfile":     unary(querier.SelectMergeProfile),
		"SelectMergeSpanProfile": unary(querier.SelectMergeSpanProfile),
		"SelectMergeStacktraces": unary(querier.SelectMergeStacktraces),
		"SelectSeries":           unary(querier.SelectSeries),
		"Series":                 unary(querier.Series),
	}[method]()
}
