package payload

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // zones must load on hosts that have no database
)

const maxZoneNameBytes = 64

var (
	zoneNameShape = regexp.MustCompile(`^[A-Za-z][\w+-]*(/[A-Za-z][\w+-]*)*$`)
	zoneNameWord  = regexp.MustCompile(`[a-z]+`)
	// hostZoneName matches what Go or a host's zoneinfo directory answers to
	// beyond the IANA names. Instances on two hosts would disagree about them.
	hostZoneName = regexp.MustCompile(`^(Local|Localtime|Posixrules|Factory|(Posix|Right|Systemv)/.*)$`)
)

// zoneWordSpellings holds the words of IANA names that are not simply
// capitalised, by their lower-case form.
var zoneWordSpellings = func() map[string]string {
	spellings := map[string]string{}
	for word := range strings.FieldsSeq(`au es of
		BajaNorte BajaSur ComodRivadavia DeNoronha DumontDUrville EasterIsland McMurdo
		ACT CDT CET CHAT CST EDT EET EST GB GMT HST IN LHI MDT MET MST NSW NZ PDT PRC PST ROC ROK SU UCT US UTC WET`) {
		spellings[strings.ToLower(word)] = word
	}
	return spellings
}()

// loadedZones is keyed by canonical name and holds only zones that exist, so
// the size of the IANA database bounds it.
var loadedZones = struct {
	sync.RWMutex
	byName map[string]*time.Location
}{byName: map[string]*time.Location{}}

// LoadZone returns the IANA time zone with the given name, which may have any
// letter case and spaces around it. The empty name means UTC. The zone's String
// is the name as IANA spells it. Names whose meaning depends on the host, such
// as "Local", are refused.
//
// Zones are cached, and LoadZone is safe for concurrent use.
func LoadZone(name string) (*time.Location, error) {
	name = strings.TrimSpace(name)
	if name == "" {
		return time.UTC, nil
	}
	if zone := cachedZone(name); zone != nil {
		return zone, nil
	}
	if len(name) > maxZoneNameBytes {
		return nil, unknownZoneError(name)
	}
	canonical := canonicalZoneName(name)
	if zone := cachedZone(canonical); zone != nil {
		return zone, nil
	}
	if hostZoneName.MatchString(canonical) {
		return nil, fmt.Errorf("time zone %q depends on the host: use an IANA name such as Europe/Berlin or UTC", name)
	}
	if !zoneNameShape.MatchString(canonical) {
		return nil, unknownZoneError(name)
	}
	zone, err := time.LoadLocation(canonical)
	if err != nil {
		return nil, unknownZoneError(name)
	}
	loadedZones.Lock()
	defer loadedZones.Unlock()
	if first := loadedZones.byName[canonical]; first != nil {
		return first, nil
	}
	loadedZones.byName[canonical] = zone
	return zone, nil
}

func cachedZone(name string) *time.Location {
	loadedZones.RLock()
	defer loadedZones.RUnlock()
	return loadedZones.byName[name]
}

// canonicalZoneName spells name by IANA's habits, since Go cannot list zones.
func canonicalZoneName(name string) string {
	name = strings.ReplaceAll(strings.ToLower(name), " ", "_")
	return zoneNameWord.ReplaceAllStringFunc(name, func(word string) string {
		if spelling, ok := zoneWordSpellings[word]; ok {
			return spelling
		}
		return strings.ToUpper(word[:1]) + word[1:]
	})
}

func unknownZoneError(name string) error {
	return fmt.Errorf("time zone %.*q is unknown: use an IANA name such as Europe/Berlin, America/New_York or UTC, "+
		"not an offset or abbreviation", maxZoneNameBytes, name)
}
