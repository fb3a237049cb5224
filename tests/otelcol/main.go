// A pipeline of the OpenTelemetry Collector's own components: its OTLP receiver, and one of its
// OTLP exporters. The Collector's service around them takes several times as long to build.
//
//	otelcol grpc|http RECEIVER EXPORTER
//
// The last two are those components' sections of a Collector's configuration, as JSON. It prints a
// line once it listens, and runs until its standard input ends.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/otlpexporter"
	"go.opentelemetry.io/collector/exporter/otlphttpexporter"
	"go.opentelemetry.io/collector/exporter/xexporter"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/xreceiver"
	metrics "go.opentelemetry.io/otel/metric/noop"
	traces "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// The component's defaults, but for what the section says.
func configure(factory component.Factory, section string) component.Config {
	var given map[string]any
	check(json.Unmarshal([]byte(section), &given))
	config := factory.CreateDefaultConfig()
	check(confmap.NewFromStringMap(given).Unmarshal(config))
	return config
}

type host struct{}

func (host) GetExtensions() map[component.ID]component.Component { return nil }

func main() {
	background := context.Background()
	telemetry := component.TelemetrySettings{Logger: zap.NewExample(zap.IncreaseLevel(zap.WarnLevel)),
		TracerProvider: traces.NewTracerProvider(), MeterProvider: metrics.NewMeterProvider(),
		Resource: pcommon.NewResource()}

	exporters := map[string]exporter.Factory{
		"grpc": otlpexporter.NewFactory(), "http": otlphttpexporter.NewFactory(),
	}[os.Args[1]].(xexporter.Factory)
	out := must(exporters.CreateProfiles(background,
		exporter.Settings{ID: component.NewID(exporters.Type()), TelemetrySettings: telemetry},
		configure(exporters, os.Args[3])))
	receivers := otlpreceiver.NewFactory().(xreceiver.Factory)
	in := must(receivers.CreateProfiles(background,
		receiver.Settings{ID: component.NewID(receivers.Type()), TelemetrySettings: telemetry},
		configure(receivers, os.Args[2]), out))

	check(out.Start(background, host{}))
	check(in.Start(background, host{}))
	fmt.Println("listening")
	must(io.Copy(io.Discard, os.Stdin))
	check(in.Shutdown(background))
	check(out.Shutdown(background))
}
