package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/otelcol"

	"github.com/runstitch/runstitch/exporter/runrecordexporter"
)

func TestHeadroomGrowsWithLoadAndMostWhereRecordsAreStored(t *testing.T) {
	var pace gcPace
	assert.EqualValues(t, headroomBytes, pace.nextHeadroom(headroomBytes, 0))
	pace.suit(&otelcol.Config{})
	assert.EqualValues(t, stitchingHeadroomBytes, pace.nextHeadroom(headroomBytes, 0))

	records := runrecordexporter.NewFactory()
	pace.suit(&otelcol.Config{Exporters: map[component.ID]component.Config{component.NewID(records.Type()): records.CreateDefaultConfig()}})
	assert.InEpsilon(t, 2*headroomBytes, pace.nextHeadroom(headroomBytes, calmInterval/2), 0.01)
	assert.EqualValues(t, storingHeadroomBytes, pace.nextHeadroom(headroomBytes, 0))
	assert.EqualValues(t, headroomBytes, pace.nextHeadroom(storingHeadroomBytes, time.Minute))
}
