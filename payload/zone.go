package payload

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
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
// is the name as IANA spells it. A fixed offset, such as +05:30 or UTC+2, will do too. Names whose meaning depends on the host, such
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
		return fixedZone(name)
	}
	zone, err := time.LoadLocation(canonical)
	if err != nil {
		return fixedZone(name)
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

var offsetShape = regexp.MustCompile(`^(?:UTC?|GMT)?([+-])(1[0-8]|0?\d)(?::?([0-5]\d))?$`)

// fixedZone reads an offset east of Greenwich, and names it like +05:30.
func fixedZone(name string) (*time.Location, error) {
	plain := strings.ToUpper(strings.ReplaceAll(name, " ", ""))
	if plain == "Z" {
		return time.UTC, nil
	}
	parts := offsetShape.FindStringSubmatch(plain)
	if parts == nil {
		return nil, unknownZoneError(name)
	}
	// The pattern allows only digits.
	hours, _ := strconv.Atoi(parts[1] + parts[2])
	minutes, _ := strconv.Atoi(parts[1] + cmp.Or(parts[3], "0"))
	offset := hours*3600 + minutes*60
	return time.FixedZone(time.Unix(0, 0).In(time.FixedZone("", offset)).Format("-07:00"), offset), nil
}

// CheckZone refuses the names that IANA keeps for a fixed offset, and that people use for a place with summer time.
// [LoadZone] takes them, since stored jobs may have them.
func CheckZone(name string) error {
	if choice, ok := misleadingZones[strings.ToUpper(strings.TrimSpace(name))]; ok {
		return Invalid(FieldZone, "%s could mean a place with summer time or a fixed offset: give %s", Quote(name), choice)
	}
	return nil
}

var misleadingZones = map[string]string{"EST": "America/New_York or -05:00", "MST": "America/Denver or -07:00"}

func unknownZoneError(name string) error {
	return fmt.Errorf("time zone %.*q is unknown: use an IANA name such as Europe/Berlin, America/New_York or UTC, "+
		"or an offset such as +05:30; an abbreviation could mean several zones", maxZoneNameBytes, name)
}
